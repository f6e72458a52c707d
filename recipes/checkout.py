"""The scratch copy of the user's icefall."""

from __future__ import annotations

import shutil
from pathlib import Path

from k2box.catalog.toolkits import icefall_root
from k2box.errors import K2boxError

USAGE = "Clone k2-fsa/icefall, then: make recipes ICEFALL=path/to/icefall"


def find_checkout(given: str) -> Path:
    if not given:
        raise K2boxError("no recipe was run: ICEFALL names no checkout", USAGE)
    folder = Path(given).expanduser().resolve()
    if not folder.is_dir():
        raise K2boxError(f"no recipe was run: {given} is not a folder", USAGE)
    root = icefall_root(folder)
    if root is None:
        raise K2boxError(
            f"{given} is not an icefall checkout", "It lacks icefall/__init__.py or egs/.", USAGE
        )
    return root


def users_own(folder: str, names: list[str]) -> list[str]:
    """Corpora and experiments. They are huge, and a step must not write through a link to one."""
    return [
        name
        for name in names
        if name in ("data", "download", "__pycache__")
        or name.endswith((".pt", ".onnx"))
        or (name.startswith("exp") and not name.endswith((".py", ".sh")))
    ]


def copy_checkout(root: Path, target: Path) -> None:
    try:
        for name in ("icefall", "egs"):
            shutil.copytree(root / name, target / name, symlinks=True, ignore=users_own)
    except OSError as error:
        raise K2boxError(
            f"cannot copy {root} to {target}", str(error), "TMPDIR chooses where the copy goes."
        ) from error
    # The checkout's root is all that the container sees, and it is on PYTHONPATH.
    shutil.copytree(Path(__file__).with_name("inside"), target / "k2box_recipes")
