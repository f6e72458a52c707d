"""Sending an image's layers: every core compresses one, while the ones before it are uploaded."""

from __future__ import annotations

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

from k2box import paths
from k2box.console import human_size, say
from k2box.registry.compress import gzip_members
from k2box.registry.repository import OCI_MANIFEST, Descriptor, Document, Repository

# Layers are always cut into pieces of this size, so that they compress to the same bytes again.
PIECE_BYTES = 4 << 20
LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar+gzip"
_CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
_CONNECTIONS = 4


def publish(repository: Repository, tag: str, config: bytes, layers: Iterable[Descriptor]) -> None:
    """Make an image of layers that have arrived, given from the lowest up."""
    manifest = {
        "schemaVersion": 2,
        "mediaType": OCI_MANIFEST,
        "config": repository.upload(_CONFIG_TYPE, config).to_dict(),
        "layers": [layer.to_dict() for layer in layers],
    }
    repository.set_tag(tag, Document(OCI_MANIFEST, json.dumps(manifest).encode()))


class Sender:
    """A layer is compressed first. With its digest known, one that is there is not sent again."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._uploads: dict[str, Future[Descriptor]] = {}
        self._connections = ThreadPoolExecutor(_CONNECTIONS)
        self._files = contextlib.ExitStack()
        paths.cache_dir().mkdir(parents=True, exist_ok=True)

    def send(self, name: str, pieces: Iterable[bytes]) -> Descriptor:
        """Returns once the layer is compressed. `arrived` waits for the rest."""
        for upload in self._uploads.values():
            if upload.done():
                upload.result()  # no use going on after a failure
        file = tempfile.TemporaryFile(dir=paths.cache_dir())  # noqa: SIM115
        self._files.enter_context(file)
        checksum = hashlib.sha256()
        for member in gzip_members(pieces):
            checksum.update(member)
            file.write(member)
        blob = Descriptor(LAYER_TYPE, f"sha256:{checksum.hexdigest()}", file.tell())
        self._uploads[name] = self._connections.submit(self._upload, blob, file)
        return blob

    def arrived(self, name: str) -> Descriptor:
        return self._uploads[name].result()

    def close(self) -> None:
        self._connections.shutdown(wait=False, cancel_futures=True)
        self._files.close()  # which breaks off the uploads that are under way

    def _upload(self, blob: Descriptor, file: IO[bytes]) -> Descriptor:
        with file:
            sent = self._repository.upload_file(blob, file)
        say(f"  layer {blob.digest[7:19]}: {human_size(blob.size) if sent else 'there already'}")
        return blob
