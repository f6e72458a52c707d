"""Uploading an image from Podman's storage, faster than `podman push` does.

Podman's gzip is slower than ISA-L, and `podman save`, which reads one layer at a time, would lose
what ISA-L gains.
"""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from k2box import paths
from k2box.engines import Engine
from k2box.files import write_text
from k2box.registry.podman_store import StoredLayer, stored_image
from k2box.registry.reference import DIGEST
from k2box.registry.repository import Descriptor, Repository
from k2box.registry.upload import LAYER_TYPE, PIECE_BYTES, Sender, publish

# What each layer became when it was last compressed. Losing this only costs that work again.
_NOTES_FOLDER = "compressed-layers-v1"


def upload_from_podman(engine: Engine, image_id: str, repository: Repository, tag: str) -> None:
    config, layers = stored_image(engine, image_id)
    blobs: dict[str, Descriptor] = {}
    to_send = {}
    # The lowest layers are small, so little is left to upload once the last is compressed.
    for layer in reversed(layers):
        if (blob := _noted_blob(layer)) and repository.has(blob):
            blobs[layer.digest] = blob
        else:
            to_send[layer.digest] = layer
    with contextlib.closing(Sender(repository)) as sender:
        for digest, layer in to_send.items():
            blob = sender.send(digest, layer.pieces(PIECE_BYTES))
            write_text(_note_of(layer), f"{blob.digest} {blob.size}\n")
        blobs.update({digest: sender.arrived(digest) for digest in to_send})
    publish(repository, tag, config, [blobs[layer.digest] for layer in layers])


def _note_of(layer: StoredLayer) -> Path:
    return paths.cache_dir() / _NOTES_FOLDER / layer.digest.partition(":")[2]


def _noted_blob(layer: StoredLayer) -> Descriptor | None:
    with contextlib.suppress(OSError, ValueError):
        if note := re.fullmatch(rf"({DIGEST}) (\d+)\n", _note_of(layer).read_text()):
            return Descriptor(LAYER_TYPE, note[1], int(note[2]))
    return None
