"""Removes what Podman leaves of the steps that were running when a build broke off."""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

from k2box.engines import Engine
from k2box.node.filesystems import mount_table

_STEP_MOUNT = re.compile(r"(.*/buildah\d+)/mounts\d+/bind\d+")


def remove_working_containers(engine: Engine) -> None:
    """Only for the locked Podman: in a shared storage they could belong to another build."""
    names = engine.call("ps", "--all", "--external", "--format={{.Names}}").split()
    if left := [name for name in names if "working-container" in name]:
        engine.call("rm", "--force", *left)


def remove_step_mounts(steps_folder: Path) -> None:
    """As root, Podman mounts on the host. A step is ours if it has mounted our scripts."""
    for step in _steps_that_mounted(steps_folder):
        for point in reversed(_mounts_below(step)):
            subprocess.run(["umount", point], capture_output=True)
        if not _mounts_below(step):
            shutil.rmtree(step, ignore_errors=True)


def _steps_that_mounted(folder: Path) -> set[Path]:
    steps = set()
    for entry in mount_table():
        with contextlib.suppress(OSError):
            if (step := _STEP_MOUNT.fullmatch(str(entry.point))) and entry.point.samefile(folder):
                steps.add(Path(step[1]))
    return steps


def _mounts_below(folder: Path) -> list[Path]:
    return [entry.point for entry in mount_table() if entry.point.is_relative_to(folder)]
