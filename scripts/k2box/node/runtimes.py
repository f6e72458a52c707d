"""Which of Apptainer and enroot a host uses."""

from __future__ import annotations

import shutil

from k2box import paths
from k2box.node.slurm_commands import ask


def find_apptainer() -> str | None:
    """The one on PATH, or else the locked one if it is installed."""
    locked = str(paths.home_dir() / "tools/apptainer/bin/apptainer")
    return next(filter(None, map(shutil.which, ("apptainer", "singularity", locked))), None)


def default_runtime(can_install: bool = False) -> str:
    """Apptainer, unless the host has only enroot. Where we can install, only pyxis counts."""
    if find_apptainer():
        return "apptainer"
    if shutil.which("enroot") and not can_install:
        return "enroot"
    # Only Slurm knows which plugins it loads, and enroot itself is often on the nodes alone.
    return "enroot" if "--container-image" in (ask("srun", "--help") or "") else "apptainer"
