"""Refuses a build that the disk cannot hold, before anything is downloaded."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from k2box import paths
from k2box.build import history, layers
from k2box.build.plan import Recipe
from k2box.console import human_size
from k2box.engines import Engine
from k2box.errors import K2boxError
from k2box.fetch import path_of

# Packages unpack to about twice their size. Until the build ends, Podman holds every layer twice,
# and two more copies of the one that it commits. Docker holds a copy of the inputs.
_STORAGE_PER_INPUT_BYTE = 3.5
_MORE_PER_BYTE_OF_THE_LARGEST_LAYER = 5


@dataclass(frozen=True)
class Need:
    purpose: str
    folder: Path
    size: int


def require_room(engine: Engine, recipe: Recipe) -> None:
    downloads = sum(file.size for file in recipe.files if not path_of(file).exists())
    unbuilt = (recipe.layers[name] for name in history.unbuilt_layers(engine, recipe))
    inputs = [sum(file.size for file in layers.locked_files([layer])) for layer in unbuilt]
    needs = [Need("downloads", paths.cache_dir(), downloads)]
    if any(inputs):
        field = "{{.DockerRootDir}}" if engine.name == "docker" else "{{.Store.GraphRoot}}"
        storage = Path(engine.call("info", "--format", field))
        size = sum(inputs) * _STORAGE_PER_INPUT_BYTE
        size += max(inputs) * _MORE_PER_BYTE_OF_THE_LARGEST_LAYER
        needs.append(Need(f"{engine.name}'s layers", storage, int(size)))
    check_needs(needs)


def check_needs(needs: Iterable[Need]) -> None:
    by_device: dict[int, list[Need]] = {}
    for need in needs:
        by_device.setdefault(_nearest_visible(need.folder).stat().st_dev, []).append(need)
    for sharing in by_device.values():
        free = shutil.disk_usage(_nearest_visible(sharing[0].folder)).free
        total = sum(need.size for need in sharing)
        if total > free:
            raise K2boxError(
                f"too little disk: {human_size(total)} is needed, and {human_size(free)} is free",
                *(f"{human_size(n.size)} for {n.purpose} in {n.folder}" for n in sharing),
                "Free some space, or use a larger disk: K2BOX_CACHE moves the downloads, and",
                "K2BOX_HOME the locked Podman's layers.",
            )


def _nearest_visible(folder: Path) -> Path:
    for candidate in (folder, *folder.parents):
        try:
            candidate.stat()
        except OSError:
            continue
        return candidate
    return Path("/")
