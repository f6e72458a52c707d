"""Asks an image what is really installed in it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from k2box.engines import WITHOUT_SELINUX_LABELS, Engine
from k2box.engines.flags import gpu_flags, limit_flags

SCRIPT = Path(__file__).with_name("list_installed.py")

Inventory = dict[str, dict[str, dict[str, str]]]  # kind, then name, then "version" and "licence"


def isolated_run(engine: Engine, gpus: Sequence[str] = ()) -> list[str]:
    """The start of a `run` that has no network and only these GPUs, and leaves nothing behind."""
    flags = ["--rm", "--network=none", WITHOUT_SELINUX_LABELS]
    return ["run", *flags, *limit_flags(engine.name), *gpu_flags(engine.name, gpus)]


def read_inventory(engine: Engine, image: str) -> Inventory:
    listing = engine.call(*isolated_run(engine), image, "python", "-c", SCRIPT.read_text())
    inventory: Inventory = json.loads(listing)
    return inventory
