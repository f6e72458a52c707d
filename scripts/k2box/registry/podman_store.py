"""Reads an image straight from Podman's overlay storage, and never writes there.

Podman keeps a layer as its files, and a tar-split listing of the bytes between them. That layout is
no promise of Podman's, so all that is read is checked against the image's id.
"""

from __future__ import annotations

import base64
import contextlib
import gzip
import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from k2box.engines import Engine
from k2box.registry.repository import digest_of

_FILE_ENTRY = 1  # any other entry of a listing holds headers and padding
_READ_BYTES = 1 << 20


class UnreadableStore(Exception):
    """Only Podman itself can read this image."""


@dataclass(frozen=True)
class StoredLayer:
    digest: str  # of the uncompressed archive
    folder: Path
    listing: Path

    def pieces(self, size: int) -> Iterator[bytes]:
        """The layer's archive, in pieces of `size` bytes. The digest is checked at the end."""
        checksum, pending = hashlib.sha256(), bytearray()
        with _reading():
            for part in self._parts():
                checksum.update(part)
                pending += part
                while len(pending) >= size:
                    yield bytes(memoryview(pending)[:size])
                    del pending[:size]
        if f"sha256:{checksum.hexdigest()}" != self.digest:
            raise UnreadableStore(f"the files in {self.folder} do not give the layer's digest")
        if pending:
            yield bytes(pending)

    def _parts(self) -> Iterator[bytes]:
        with gzip.open(self.listing) as lines:
            for entry in map(json.loads, lines):
                if entry["type"] != _FILE_ENTRY:
                    yield base64.b64decode(entry["payload"] or "")
                elif entry.get("size"):
                    name = entry.get("name") or os.fsdecode(base64.b64decode(entry["name_raw"]))
                    with open(f"{self.folder}/{name}", "rb", buffering=0) as file:
                        while part := file.read(_READ_BYTES):
                            yield part


def stored_image(engine: Engine, image_id: str) -> tuple[bytes, list[StoredLayer]]:
    """The image's configuration, and its layers from the lowest up."""
    driver = (engine.inspect(image_id) or {}).get("GraphDriver") or {}
    if driver.get("Name") != "overlay":
        raise UnreadableStore("the image is not in overlay storage")
    with _reading():
        from_the_top = [driver["Data"]["UpperDir"], *driver["Data"].get("LowerDir", "").split(":")]
        folders = [Path(folder) for folder in reversed(from_the_top) if folder]
        root = folders[-1].parents[2]
        config_name = "=" + base64.b64encode(image_id.encode()).decode()
        config = Path(root, "overlay-images", image_id.partition(":")[2], config_name).read_bytes()
        digests = json.loads(config)["rootfs"]["diff_ids"]
    if digest_of(config) != image_id or len(digests) != len(folders):
        raise UnreadableStore(f"{root} does not hold the image as expected")
    return config, [
        StoredLayer(digest, folder, root / "overlay-layers" / f"{folder.parent.name}.tar-split.gz")
        for digest, folder in zip(digests, folders)
    ]


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, LookupError, TypeError, ValueError, zlib.error) as error:
        raise UnreadableStore(f"its storage cannot be read ({error})") from None
