"""The files through which Apptainer and enroot learn an image's environment and command."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import shlex
import tarfile
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

from k2box.cache.programs import Apptainer
from k2box.registry.source import ARCHITECTURE, Layer


def apptainer_layer(apptainer: Apptainer, config: Mapping[str, Any], work_dir: Path) -> Layer:
    """/.singularity.d and the mount points, to lie beneath the image.

    Apptainer writes them itself, by building an empty image with the same configuration. So they
    are what `apptainer build` would have made, and the gigabytes need not be unpacked.
    """
    _write_empty_image(work_dir / "empty", config)
    apptainer.call(work_dir, "build", "--disable-cache", "--sandbox", "sandbox", "oci:empty")

    def readable_by_all(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644  # whatever the umask was
        return entry

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(work_dir / "sandbox", ".", filter=readable_by_all)
    return _layer_of(archive.getvalue())


def enroot_files(config: Mapping[str, Any]) -> dict[str, str]:
    """The three files that enroot reads from an image when it starts it."""
    entrypoint = config.get("Entrypoint") or []
    command = config.get("Cmd") or ([] if entrypoint else ["/bin/sh"])
    start = [
        f"cd {shlex.quote(config.get('WorkingDir') or '/')} || exit",
        f'[ "$#" -gt 0 ] || set -- {shlex.join(command)}',
        " ".join(["exec", *map(shlex.quote, entrypoint), '"$@"']),
    ]
    return {
        "etc/environment": "".join(f"{variable}\n" for variable in config.get("Env") or ()),
        "etc/fstab": "",
        "etc/rc": "".join(f"{line}\n" for line in start),
    }


def enroot_layer(config: Mapping[str, Any]) -> Layer:
    """To lie on top of the image."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        folder = tarfile.TarInfo("etc")
        folder.type, folder.mode = tarfile.DIRTYPE, 0o755
        tar.addfile(folder)
        for path, text in enroot_files(config).items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return _layer_of(archive.getvalue())


def _layer_of(archive: bytes) -> Layer:
    def chunks() -> Generator[bytes, None, None]:
        yield archive

    return chunks


def _write_empty_image(layout: Path, config: Mapping[str, Any]) -> None:
    blobs = layout / "blobs" / "sha256"
    blobs.mkdir(parents=True)

    def store(kind: str, content: bytes) -> dict[str, Any]:
        checksum = hashlib.sha256(content).hexdigest()
        (blobs / checksum).write_bytes(content)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{checksum}", "size": len(content)}

    nothing = bytes(2 * tarfile.BLOCKSIZE)
    wanted = ("Env", "Entrypoint", "Cmd", "WorkingDir", "Labels")
    configuration = {
        "architecture": ARCHITECTURE,
        "os": "linux",
        "config": {key: config[key] for key in wanted if config.get(key)},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(nothing).hexdigest()}"]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": store("config.v1+json", json.dumps(configuration).encode()),
        "layers": [store("layer.v1.tar+gzip", gzip.compress(nothing))],
    }
    index = {
        "schemaVersion": 2,
        "manifests": [store("manifest.v1+json", json.dumps(manifest).encode())],
    }
    (layout / "index.json").write_text(json.dumps(index))
    (layout / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
