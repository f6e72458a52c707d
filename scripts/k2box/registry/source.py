"""The interface to an image's layers, in a registry or in a local engine."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from k2box.errors import K2boxError
from k2box.registry.image import Image

ARCHITECTURE = "amd64"  # the only one that k2's CUDA wheels exist for

# Called once, it yields an uncompressed tar archive in pieces.
Layer = Callable[[], Generator[bytes, None, None]]


class NoSuchImage(K2boxError):
    """The registry answered, and it has no such tag or digest."""


@dataclass(frozen=True)
class Source:
    image: Image
    config: Mapping[str, Any]  # Env, Entrypoint, Cmd, WorkingDir, Labels
    layers: Sequence[Layer]  # the lowest first
    size: int  # bytes to fetch


class Origin(Protocol):
    """The registry or engine that holds one reference."""

    def digest(self) -> str:
        """What the reference's tag points to now."""

    def source(self, digest: str) -> Source:
        """The description of an image. Its layers are fetched only when they are called."""
