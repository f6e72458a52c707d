"""Links and arguments that point outside the container's mounts."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from k2box.launch.mounts import Mount, link_names, mount_holding

# The walk is on the path of every job, and a folder of features may hold millions of files.
_DEPTH = 3
_ENTRIES_PER_FOLDER = 500
_SECONDS = 0.1
_IN_EVERY_IMAGE = tuple(map(Path, (
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/opt/python", "/proc", "/sbin", "/sys", "/usr",
    "/var/lib/dpkg",
)))  # fmt: skip
SHM = Path("/dev/shm")


def stray_links(workdir: Path, mounts: Sequence[Mount]) -> Iterator[Path]:
    """The nearest first. The working directory's own entries are always looked at."""
    deadline = time.monotonic() + _SECONDS
    folders, seen = deque([(workdir, 1)]), {workdir}
    while folders:
        folder, depth = folders.popleft()
        for entry in _entries(folder):
            if depth > 1 and time.monotonic() > deadline:
                return
            path = Path(entry.path)
            if entry.is_symlink() and leads_outside(path, mounts):
                yield path
            elif depth < _DEPTH and _may_hold_data(entry):
                real = Path(os.path.realpath(path)) if entry.is_symlink() else path
                if real not in seen:
                    seen.add(real)
                    folders.append((path, depth + 1))


def leads_outside(path: Path, mounts: Sequence[Mount]) -> bool:
    """Whether a path that exists here is missing in the container. Each hop must be there."""
    if not os.path.exists(path):
        return False
    return any(
        not mount_holding(hop, mounts) and not _in_the_image(hop)
        for hop in (*link_names(path), Path(os.path.realpath(path)))
    )


def unmounted_arguments(
    command: Sequence[str], mounts: Sequence[Mount]
) -> Iterator[tuple[str, Path]]:
    """Each path in the arguments that the container lacks, with the part of it that exists here.

    A path of which nothing exists here is left alone. It may be the image's, or no path at all.
    """
    for text in dict.fromkeys(part for word in command for part in _possible_paths(word)):
        path = Path(os.path.expanduser(text)).absolute()
        on_the_way = (each for each in (path, *path.parents) if mount_holding(each, mounts))
        links = [each for each in on_the_way if os.path.islink(each)]
        if ".." in path.parts or not os.path.exists(path):
            path = Path(os.path.realpath(path))
        existing = _existing_part(path)
        if existing == existing.parent or path == Path("/opt") or _in_the_image(path):
            continue
        if lost := next(
            (each for each in (*links[::-1], existing) if leads_outside(each, mounts)), None
        ):
            yield text, lost


def _possible_paths(word: str) -> list[str]:
    """PATH, --option=PATH, key=PATH, Kaldi's ark:PATH, and lists with commas or colons."""
    for whole in (word, word.partition("=")[2]):
        if re.search(r"[\s=,:]", str(_existing_part(Path(whole)))):  # part of a folder's name
            return [whole]
    if re.match(r"[^/]*\s|.*://", word):  # a script or an address
        return []
    return [part for part in re.split("[=,:]", word) if part]


def _existing_part(path: Path) -> Path:
    return next((each for each in (path, *path.parents) if os.path.exists(each)), Path())


def _in_the_image(path: Path) -> bool:
    return any(map(path.is_relative_to, _IN_EVERY_IMAGE)) and not path.is_relative_to(SHM)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        entries = itertools.islice(listing, _ENTRIES_PER_FOLDER)
        return sorted((e for e in entries if e.name[0] != "."), key=lambda entry: entry.name)
    return []


def _may_hold_data(entry: os.DirEntry[str]) -> bool:
    """A virtual environment's links lead to the host's Python, which is not wanted."""
    with contextlib.suppress(OSError):
        return entry.is_dir() and not os.path.exists(f"{entry.path}/pyvenv.cfg")
    return False
