"""A temporary folder that goes away even when its process is killed."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

PREFIX = ".k2box-work-"
# An unpacked image may hold folders without write permission. The second try is for a child
# that was still writing.
_REMOVE = """
remove() { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }
remove "$1" || { sleep 2; remove "$1"; }
"""
_REMOVE_WHEN_INPUT_ENDS = f"trap '' HUP INT TERM; read -r _; {_REMOVE}"


@contextlib.contextmanager
def work_dir_in(parent: Path) -> Iterator[Path]:
    """A shell waits on a pipe from this process, and removes the folder when the pipe closes."""
    folder = parent.absolute() / f"{PREFIX}{os.urandom(8).hex()}"
    with subprocess.Popen(
        ["/bin/sh", "-c", _REMOVE_WHEN_INPUT_ENDS, "k2box-cleanup", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    ):
        folder.mkdir(0o700)
        yield folder


def remove_tree(folder: Path) -> None:
    subprocess.run(
        ["/bin/sh", "-c", _REMOVE, "k2box-cleanup", folder],
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
    )
