"""Keeping the values of --env off command lines, which every user of the machine can read."""

from __future__ import annotations

import os
import re
from pathlib import Path

from k2box.node.filesystems import PROC_SELF
from k2box.node.processes import stat_fields

_ARG_START_FIELD = 45  # of /proc/PID/stat, counted from the one after the program's name


def hide_env_values() -> None:
    """Overwrite this process's arguments, so that `--env NAME=VALUE` shows as `--env NAME`."""
    shown = (PROC_SELF / "cmdline").read_bytes()
    own, dashes, command = shown.partition(b"\0--\0")
    hidden = re.sub(rb"(\0--env[\0=]\w+)=[^\0]*", rb"\1", own) + dashes + command
    if hidden != shown:
        import ctypes

        fields = stat_fields(os.getpid())
        ctypes.memmove(int(fields[_ARG_START_FIELD]), hidden.ljust(len(shown), b"\0"), len(shown))


def write_private(file: Path, text: str, mode: int = 0o600) -> Path:
    with open(file, "wb", opener=lambda path, flags: os.open(path, flags, mode)) as stream:
        stream.write(os.fsencode(text))
    return file
