"""Keeping the image's FUSE mount alive when a signal is sent to all of a job's processes.

libfuse leaves an ignored signal ignored, but Apptainer resets what it inherits. So it starts its
FUSE programs through wrappers. Only `binary path` in its settings puts those before its own copies.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from k2box.launch.env_values import write_private
from k2box.node.filesystems import read_kernel_file

_PROGRAMS = ("squashfuse_ll", "squashfuse", "fuse-overlayfs")
_WRAPPER = """#!/bin/sh
trap '' HUP INT QUIT TERM USR1 USR2 ALRM XCPU
exec {program} "$@"
"""
_BINARY_PATH = re.compile(r"^[ \t]*binary path[ \t]*=[ \t]*(\S*).*", re.MULTILINE)
_DEFAULT_PATH = "$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def protected_config(executable: str, path: str, folder: Path) -> Path | None:
    """The site's settings with the wrappers added, or None if this Apptainer would not use them."""
    prefix = Path(os.path.realpath(executable)).parent.parent
    bundled = prefix / "libexec/apptainer/bin"
    root = Path("/") if prefix == Path("/usr") else prefix
    settings = read_kernel_file(root / "etc/apptainer/apptainer.conf")
    if not settings or (bundled / "starter-suid").exists():
        return None
    theirs = next(filter(None, _BINARY_PATH.findall(settings)), _DEFAULT_PATH)
    theirs = theirs if "$PATH:" in theirs else f"{bundled}:{theirs}"
    search = theirs.replace("$PATH:", f"{bundled}:{path}:")
    folder.mkdir(exist_ok=True)
    for name in _PROGRAMS:
        if program := shutil.which(name, path=search):
            wrapper = _WRAPPER.format(program=shlex.quote(program))
            if not os.access(write_private(folder / name, wrapper, mode=0o700), os.X_OK):
                return None  # scratch is mounted noexec
    # Without "$PATH:", the bundled programs would come first again.
    ours = f"binary path = {folder}:{theirs}" + ":$PATH:" * ("$PATH:" not in theirs)
    return write_private(folder / "apptainer.conf", f"{_BINARY_PATH.sub('', settings)}\n{ours}\n")
