"""USER, HOME and the folders for caches."""

from __future__ import annotations

import getpass
import os
from collections.abc import Sequence
from pathlib import Path

from k2box.launch.mounts import Mount, mount_holding
from k2box.launch.plan import Plan

# torch hub, numba and Hugging Face follow the first.
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "MPLCONFIGDIR", "TRITON_CACHE_DIR")


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid{os.getuid()}"


def identity(plan: Plan) -> dict[str, str]:
    """The image has no passwd entry for the caller. HOME is never scratch, which gets deleted."""
    home = os.path.expanduser("~")
    return {"USER": user_name(), "HOME": home, **cache_folders(plan.scratch, plan.mounts)}


def cache_folders(scratch: Path, mounts: Sequence[Mount]) -> dict[str, str]:
    """Caches go to scratch if the home cannot be written."""
    home = Path(os.path.expanduser("~"))
    mount = mount_holding(home, mounts)
    if mount and not mount.read_only and os.access(home, os.W_OK):
        return {}
    return dict.fromkeys(_CACHE_VARIABLES, str(scratch / "cache"))
