"""Checks that a wheel is k2, and that it was built for this stack and this GPU."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from k2box.audit import audit
from k2box.build.target import Target
from k2box.console import warn
from k2box.errors import K2boxError

_LARGEST_TEXT = 4 << 20
_INDEX = "https://k2-fsa.github.io/k2/cuda.html"


@dataclass(frozen=True)
class WheelFacts:
    """A wheel's metadata; empty where it has none. k2's file names cannot be trusted."""

    name: str
    version: str
    python: str
    machine: str
    torch: str
    cuda: str


def read_facts(wheel: Path, shown_as: object = None) -> WheelFacts:
    try:
        with zipfile.ZipFile(wheel) as archive:
            metadata = HeaderParser().parsestr(_text(archive, r"[^/]+\.dist-info/METADATA"))
            source = _text(archive, r"([^/]+\.data/\w+/)?k2/__init__\.py")
            members = "\n".join(archive.namelist())
        version = str(Version(metadata.get("Version", "")))
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, InvalidVersion):
        raise K2boxError(
            f"{shown_as or wheel} is not a whole wheel",
            "It may be cut off, or be a web page that came in its place. Download it again.",
        ) from None
    requirements = "\n".join(metadata.get_all("Requires-Dist", []))
    minor = _first(r"\.cpython-3(\d+)\w*-", members)
    return WheelFacts(
        name=canonicalize_name(metadata.get("Name", "")),
        version=version,
        python=minor and f"3.{minor}",
        machine=_first(r"\.cpython-3\w+-(\w+)", members),
        torch=_first(r"^k2_torch_version = .([\d.]*\d)", source)
        or _first(r"^torch *\(?== *([\d.]*\d)", requirements),
        cuda=_first(r"^k2_torch_cuda_version = .([\d.]*\d)", source)
        or _first(r"\+cuda(\d+\.\d+)", version),
    )


def _text(archive: zipfile.ZipFile, name_pattern: str) -> str:
    for name in archive.namelist():
        if re.fullmatch(name_pattern, name):
            with archive.open(name) as member:
                return member.read(_LARGEST_TEXT).decode(errors="replace")
    return ""


def _first(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1] if match else ""


def require_fit(wheel: Path, target: Target, shown_as: object = None) -> WheelFacts:
    """Refuse a wheel that would fail the gate, while that still costs seconds."""
    shown_as = shown_as or wheel
    facts = read_facts(wheel, shown_as)
    if facts.name != "k2":
        raise K2boxError(
            f"{shown_as} holds the package {facts.name}, not k2",
            "Name k2's wheel or checkout. Other packages go in by EXTRA=requirements.txt.",
        )
    if misfits := list(_mismatches(facts, target)):
        raise K2boxError(
            f"{shown_as} does not fit stack {target.stack.name}",
            *misfits,
            f"Take the matching wheel from {_INDEX}, or choose another STACK=.",
        )
    report = audit([wheel], target.gpu.capability, target.gpu.title)
    if error := report.error():
        raise error
    if not any(library.is_k2 for library in report.libraries):
        raise K2boxError(f"{shown_as} lacks k2's compiled library", f"Take one from {_INDEX}.")
    for warning in report.warnings():
        warn(warning)
    return facts


def _mismatches(facts: WheelFacts, target: Target) -> Iterator[str]:
    torch = next(file.version for file in target.wheels if file.name == "torch")
    comparisons = {
        "Python": (facts.python, target.stack.python),
        "the platform": (facts.machine, "x86_64"),
        "torch": (facts.torch, torch.partition("+")[0]),
        "CUDA": (facts.cuda, target.stack.cuda),
    }
    for what, (built_for, stack_has) in comparisons.items():
        if built_for and built_for != stack_has:
            yield f"It was built for {what} {built_for}, and the stack has {stack_has}."
