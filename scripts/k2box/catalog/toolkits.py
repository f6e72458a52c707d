"""What k2box knows of each toolkit's checkout."""

from __future__ import annotations

import os
from pathlib import Path


def icefall_root(folder: Path) -> Path | None:
    """The checkout that holds the folder. Recipes import from its root, and link all over it."""
    for root in (folder, *folder.parents):
        if os.path.isfile(root / "icefall/__init__.py") and os.path.isdir(root / "egs"):
            return root
    return None
