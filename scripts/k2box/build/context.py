"""Lays layers out on disk, as links to the cache, for an engine to read."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from k2box.build.layers import Layer, Text
from k2box.fetch import path_of
from k2box.fetch.programs import Program, extracted


def stage(root: Path, layers: Mapping[str, Layer]) -> None:
    """Replace `root` with one folder per layer. Modes do not depend on the umask."""
    shutil.rmtree(root, ignore_errors=True)
    for name, layer in layers.items():
        (root / name).mkdir(parents=True)
        for relative, entry in layer.items():
            path = root / name / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(entry, Text):
                path.write_bytes(entry.data)
                path.chmod(entry.mode)
            else:
                _link(extracted(entry) if isinstance(entry, Program) else path_of(entry), path)
    for folder, _, _ in os.walk(root):
        os.chmod(folder, 0o755)


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
