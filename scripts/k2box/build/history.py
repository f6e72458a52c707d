"""Which image each recipe gave in each engine. Losing this only costs a cached build."""

from __future__ import annotations

from pathlib import Path

from k2box import paths
from k2box.build.layers import locked_files
from k2box.build.plan import Recipe
from k2box.engines import Engine
from k2box.fetch.store import untouched_since
from k2box.files import write_text
from k2box.lock.model import LockedFile

_FOLDER = "built-v1"


def _entry(engine: Engine, key: str) -> Path:
    return paths.cache_dir() / _FOLDER / f"{engine.name}-{key}"


def _image_at(engine: Engine, key: str) -> str | None:
    entry = _entry(engine, key)
    return engine.image_id(entry.read_text()) if entry.exists() else None


def image_of(engine: Engine, recipe: Recipe) -> str | None:
    """The recipe's image, if the engine still has it."""
    return _image_at(engine, recipe.key)


def unbuilt_layers(engine: Engine, recipe: Recipe) -> list[str]:
    """The layers above the highest one that an image in the engine already has."""
    unbuilt = []
    for name, key in reversed(list(recipe.layer_keys())):
        if _image_at(engine, key):
            break
        unbuilt.append(name)
    return unbuilt


def inputs_to_check(engine: Engine, recipe: Recipe) -> list[LockedFile]:
    """The inputs to hash: all except unchanged files of layers that the engine already has."""
    unbuilt = unbuilt_layers(engine, recipe)
    built = [key for name, key in recipe.layer_keys() if name not in unbuilt]
    if not built:
        return recipe.files
    built_at = _entry(engine, built[-1]).stat().st_mtime_ns
    to_read = locked_files(recipe.layers[name] for name in unbuilt)
    return [file for file in recipe.files if file in to_read or not untouched_since(file, built_at)]


def remember(engine: Engine, recipe: Recipe, image_id: str) -> None:
    for key in (recipe.key, *dict(recipe.layer_keys()).values()):
        write_text(_entry(engine, key), image_id)
