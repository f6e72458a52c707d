"""Uploading an image from Docker's classic store, faster than `docker push` does.

The daemon compresses each layer on one core, at a slow level that no setting changes, so a push
lasts as long as torch's layer takes.
"""

from __future__ import annotations

import contextlib
import functools
import json
import posixpath
import subprocess
import tarfile
import tempfile
from collections.abc import Generator, Iterator
from typing import IO, cast

from k2box.engines import Engine
from k2box.errors import CheckFailed
from k2box.registry.repository import Repository
from k2box.registry.streams import LayerReader
from k2box.registry.upload import PIECE_BYTES, Sender, publish


def upload_from_docker(engine: Engine, image_id: str, repository: Repository, tag: str) -> None:
    with contextlib.closing(Sender(repository)) as sender:
        with contextlib.closing(LayerReader(functools.partial(_save, engine, image_id))) as saved:
            config, names = _send_layers(saved, sender)
        publish(repository, tag, config, [sender.arrived(name) for name in names])


def _save(engine: Engine, image_id: str) -> Generator[bytes, None, None]:
    command = [engine.executable, "save", image_id]
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as save:
            assert save.stdout
            yield from iter(functools.partial(save.stdout.read, PIECE_BYTES), b"")
        if save.returncode:
            errors.seek(0)
            raise CheckFailed(
                f"`{engine.name} save` failed",
                errors.read().decode(errors="replace").strip(),
                "It needs room for a copy of the image. Try again: no layer is sent twice.",
            )


def _send_layers(saved: LayerReader, sender: Sender) -> tuple[bytes, list[str]]:
    """Returns the image's configuration, and the names of its layers from the lowest up."""
    small: dict[str, bytes] = {}
    links: dict[str, str] = {}
    # The table of contents comes last. Until then, only its size tells a layer from a document.
    for entry in tarfile.TarFile(fileobj=cast("IO[bytes]", saved)):
        if entry.issym():  # a layer that the image holds twice
            links[entry.name] = posixpath.normpath(f"{entry.name}/../{entry.linkname}")
        elif entry.size > PIECE_BYTES:
            sender.send(entry.name, _pieces(saved, entry.size))
        else:
            small[entry.name] = saved.read(entry.size)
    saved.finish()
    (contents,) = json.loads(small["manifest.json"])
    names = [links.get(name, name) for name in contents["Layers"]]
    for name in small.keys() & names:
        sender.send(name, [small[name]])
    return small[contents["Config"]], names


def _pieces(saved: LayerReader, size: int) -> Iterator[bytes]:
    for start in range(0, size, PIECE_BYTES):
        yield saved.read(min(PIECE_BYTES, size - start))
