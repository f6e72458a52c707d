"""The test record and the bill of materials, stored in the image's repository.

Each is a one-layer artifact with the tag `sha256-<config digest>.<kind>`. Tags need no referrers
API, and the config digest stays the same when a mirror compresses the layers anew.
"""

from __future__ import annotations

import json
from dataclasses import dataclass

from k2box.catalog.record import Record
from k2box.registry.repository import OCI_MANIFEST, Descriptor, Document, Repository

# Every registry accepts this type for a configuration; not all accept OCI 1.1's empty one.
_CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"


@dataclass(frozen=True)
class Attachment:
    suffix: str
    media_type: str
    file_name: str  # what `oras pull` calls it

    def tag(self, config_digest: str) -> str:
        return f"{config_digest.replace(':', '-')}.{self.suffix}"

    def read(self, repository: Repository, config_digest: str) -> bytes | None:
        manifest = repository.manifest(self.tag(config_digest))
        for layer in map(
            Descriptor.from_table, manifest.table().rows("layers") if manifest else ()
        ):
            if layer.media_type == self.media_type:
                return repository.read(layer)
        return None

    def write(self, repository: Repository, config_digest: str, content: bytes) -> None:
        layer = repository.upload(self.media_type, content)
        config = {
            "architecture": "",
            "os": "",
            "rootfs": {"type": "layers", "diff_ids": [layer.digest]},
        }
        title = {"org.opencontainers.image.title": self.file_name}
        manifest = {
            "schemaVersion": 2,
            "mediaType": OCI_MANIFEST,
            "config": repository.upload(_CONFIG_TYPE, json.dumps(config).encode()).to_dict(),
            "layers": [{**layer.to_dict(), "annotations": title}],
        }
        document = Document(OCI_MANIFEST, json.dumps(manifest).encode())
        repository.set_tag(self.tag(config_digest), document)


RECORD = Attachment("record", "application/vnd.k2box.record.v1+json", "record.json")
SBOM = Attachment("sbom", "application/vnd.cyclonedx+json", "sbom.cdx.json")


def read_record(repository: Repository, config_digest: str) -> Record | None:
    """The record stored for that digest, unless it describes another image."""
    content = RECORD.read(repository, config_digest)
    if content is None:
        return None
    source = repository.reference.tagged(RECORD.tag(config_digest))
    record = Record.from_json(content.decode(errors="replace"), source)
    return record if record.config_digest == config_digest else None
