"""Runs a command, and lists what it removed and changed below this folder, for copy-programs.

Times do not count, so a file that dpkg writes again as it was is not stored in a second layer.
"""

from __future__ import annotations

import hashlib
import os
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# Mounts, and the folder of Python, which no Debian package touches.
SKIPPED = {"./.inputs", "./.steps", "./dev", "./proc", "./sys", "./opt/python"}


def paths_below(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.path not in SKIPPED:
            yield entry.path
            if entry.is_dir(follow_symlinks=False):
                yield from paths_below(entry.path)


def state_of(path: str) -> tuple[int, int, int, str]:
    status, content = os.lstat(path), ""
    if stat.S_ISLNK(status.st_mode):
        content = os.readlink(path)
    elif stat.S_ISREG(status.st_mode):
        content = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return status.st_mode, status.st_uid, status.st_gid, content


def write_list(file: str, paths: Iterable[str]) -> None:
    Path(file).write_bytes(b"".join(os.fsencode(path) + b"\0" for path in sorted(paths)))


def main() -> None:
    before = {path: state_of(path) for path in paths_below(".")}
    if status := subprocess.call(sys.argv[1:]):
        sys.exit(status)
    after = set(paths_below("."))
    write_list(".removed", before.keys() - after)
    write_list(".changed", (p for p in after if p not in before or state_of(p) != before[p]))


if __name__ == "__main__":
    main()
