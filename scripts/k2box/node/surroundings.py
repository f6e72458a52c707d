"""Whether this is a container, and which Python packages it has."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from k2box.catalog.manifest import PATH_IN_IMAGE

_CONTAINER_FILES = (str(PATH_IN_IMAGE), "/.dockerenv", "/run/.containerenv", "/.singularity.d")
_CONTAINER_VARIABLES = ("KUBERNETES_SERVICE_HOST", "ENROOT_PID")


def in_container() -> bool:
    return any(map(os.path.exists, _CONTAINER_FILES)) or any(
        name in os.environ for name in _CONTAINER_VARIABLES
    )


def module_file(name: str) -> Path | None:
    """Where an import would find it, without importing it. A bare folder does not count."""
    spec = importlib.util.find_spec(name)
    return Path(spec.origin) if spec and spec.origin else None


def imported_torch() -> Any:
    """torch if the runner has imported it for this check, else None."""
    return sys.modules.get("torch")
