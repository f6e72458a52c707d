"""What goes into each folder of the build context. A folder feeds one step of the Dockerfile."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Union

from k2box.fetch.fetch import balance
from k2box.fetch.programs import Program
from k2box.lock.model import Lock, LockedFile
from k2box.lock.wanted import BASE, STATIC_PROGRAMS, is_cuda_library
from k2box.packing import source_files

_CUDA_LAYERS = ("cuda1", "cuda2", "cuda3")


@dataclass(frozen=True)
class Text:
    """A small file of the project's, or one made for this image."""

    data: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def mode(self) -> int:
        # Taken from the content, since a checkout's modes depend on its umask.
        return 0o755 if self.data.startswith(b"#!") else 0o644


Entry = Union[LockedFile, Text, Program]
Layer = Mapping[str, Entry]  # by path below the layer's folder


def layer_hash(layer: Layer) -> str:
    listing = "".join(f"{path} {layer[path].sha256}\n" for path in sorted(layer))
    return hashlib.sha256(listing.encode()).hexdigest()


def locked_files(layers: Iterable[Layer]) -> list[LockedFile]:
    entries = (entry for layer in layers for entry in layer.values())
    files = (entry.package if isinstance(entry, Program) else entry for entry in entries)
    return [file for file in files if isinstance(file, LockedFile)]


def by_name(files: Iterable[LockedFile], folder: str = "") -> dict[str, Entry]:
    return {folder + file.basename: file for file in files}


def steps_layer(project: Path, lock: Lock) -> Layer:
    installers = lock["conda", "installers"]
    programs = {n: Program(installers.named(n), f"bin/{n}") for n in ("micromamba", "uv")}
    return {**text_files(project / "images/steps"), **programs}


def debian_layer(lock: Lock) -> Layer:
    files = lock[BASE].files
    return {
        "busybox": Program(lock[STATIC_PROGRAMS].named("busybox-static"), "bin/busybox"),
        **by_name((file for file in files if file.essential), "essential/"),
        **by_name(file for file in files if not file.essential),
    }


def wheel_layers(files: Iterable[LockedFile]) -> dict[str, Layer]:
    """Put large wheels that seldom change in lower layers than small ones that often do."""
    groups: dict[str, list[LockedFile]] = {"cuda": [], "torch": [], "libraries": [], "lhotse": []}
    for file in files:
        own = file.name if file.name in ("torch", "lhotse") else "libraries"
        groups["cuda" if is_cuda_library(file.name) else own].append(file)
    cuda = dict(zip(_CUDA_LAYERS, balance(groups.pop("cuda"), len(_CUDA_LAYERS))))
    return {name: by_name(group) for name, group in {**cuda, **groups}.items()}


def text_files(root: Path) -> dict[str, Entry]:
    return {path: Text(data) for path, data in source_files(root).items()}
