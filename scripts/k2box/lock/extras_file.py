"""Reads a user's requirements.txt, where a comment `# apt: NAME...` asks for Debian packages."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from k2box.console import redact
from k2box.errors import K2boxError
from k2box.files import read_text
from k2box.lock.wanted import DEBIAN_NAME, parse_requirement

MAX_PACKAGES = 500
_MAX_NESTING = 8
_APT = re.compile(r"#\s*apt\s*:([^#]*)", re.IGNORECASE)
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")


@dataclass(frozen=True)
class ExtrasFile:
    path: Path
    python: tuple[Requirement, ...]
    debian: tuple[str, ...]

    @property
    def lock_path(self) -> Path:
        return self.path.with_name(f"{self.path.stem}.k2box.lock")

    @property
    def tag_name(self) -> str:
        """`fairseq` for fairseq.txt, requirements-fairseq.txt or fairseq/requirements.txt."""
        for text in (self.path.stem, self.path.absolute().parent.name):
            words = re.findall(r"[a-z0-9]+", text.lower())
            if name := "-".join(word for word in words if word != "requirements"):
                return name[:32].rstrip("-")
        return "extras"


def read_extras_file(path: Path) -> ExtrasFile:
    python: list[Requirement] = []
    debian: list[str] = []
    for place, text in _lines(path, _MAX_NESTING):
        line = redact(text)  # a line with an address is refused, and quoted in part
        if apt := _APT.match(line):
            debian += (_debian_name(name, place) for name in apt[1].replace(",", " ").split())
        elif line.startswith("-") or " --" in line:
            raise K2boxError(
                f"{place}: pip's options cannot be locked: {line:.100}",
                "List names and versions only. The index is pip's own (`pip config list`),",
                "and the hashes go into the lock that k2box writes beside this file.",
            )
        else:
            python.append(parse_requirement(line, place))
        if len(python) + len(debian) > MAX_PACKAGES:
            raise K2boxError(f"{path} names too many packages", f"The limit is {MAX_PACKAGES}.")
    if not python and not debian:
        raise K2boxError(f"{path} names no package", "Add a line such as `fairseq==0.12.2`.")
    return ExtrasFile(path, tuple(python), tuple(debian))


def _lines(path: Path, nesting_left: int) -> Iterator[tuple[str, str]]:
    """Each line that is not empty, with its place, and with included files in their place."""
    joined = ""
    for number, part in enumerate([*read_text(path).split("\n"), ""], start=1):
        joined += part.removesuffix("\\")
        if part.endswith("\\"):
            continue
        line, joined = joined.strip(), ""
        # Only the line's first comment counts, so that `# # apt: sox` turns it off.
        if apt := _APT.match(line, max(0, line.find("#"))):
            yield f"{path}, line {number}", apt[0]
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if included := _INCLUDE.fullmatch(line):
            if not nesting_left:
                raise K2boxError(f"{path} includes itself", "Remove that `-r` line.")
            yield from _lines(path.parent / included[1], nesting_left - 1)
        elif line:
            yield f"{path}, line {number}", line


def _debian_name(name: str, place: str) -> str:
    if not re.fullmatch(DEBIAN_NAME, name.lower()):
        raise K2boxError(
            f"{place}: {name!r:.80} is not a Debian package name", "Write it like `# apt: sox`."
        )
    return name.lower()
