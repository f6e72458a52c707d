"""An image in the Docker or Podman of this machine."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Generator, Mapping
from functools import partial
from typing import Any

from k2box.catalog.record import Record
from k2box.engines import Engine, find_image
from k2box.errors import CheckFailed
from k2box.registry.image import ALLOW_UNTESTED, Image
from k2box.registry.reference import Reference
from k2box.registry.source import Source

_CHUNK_BYTES = 1 << 20


class EngineOrigin:
    def __init__(self, reference: Reference, engine: Engine | str | None = None) -> None:
        """`engine` is the one to ask, or a choice as `--engine` takes it."""
        self._reference = reference
        self._choice = engine
        self._found: dict[str, tuple[Engine, dict[str, Any]]] = {}

    @property
    def engine(self) -> Engine:
        return self._find(str(self._reference))[0]

    def digest(self) -> str:
        return str(self._find(str(self._reference))[1]["Id"])

    def source(self, digest: str) -> Source:
        engine, description = self._find(digest)
        return Source(
            image=local_image(description),
            config=description.get("Config") or {},
            layers=[partial(_exported, engine, digest)],
            size=description.get("Size", 0),
        )

    def _find(self, name: str) -> tuple[Engine, dict[str, Any]]:
        if name not in self._found:
            found = find_image(name, self._choice)
            self._found[name] = self._found[found[1]["Id"]] = found
        return self._found[name]


def local_image(description: Mapping[str, Any]) -> Image:
    """From the engine's description, with this machine's test record."""
    id, config = description["Id"], description.get("Config") or {}
    return Image.from_config(id, id, id, config, Record.load(id))


def require_passed_gate(image_id: str, asked_as: str) -> None:
    record = Record.load(image_id)
    if record is None:
        raise CheckFailed(
            f"{asked_as} is untested",
            "You have no test record of it on this machine.",
            "Build it with `make image`, or use its tag in a registry, which has the record.",
            ALLOW_UNTESTED,
        )
    if not record.passed or record.config_digest != image_id:
        failed = [check for check in record.checks if check.status == "fail"]
        raise CheckFailed(
            f"{asked_as} did not pass its tests",
            *(": ".join([check.id, *check.detail.splitlines()[:1]]) for check in failed),
            "Fix the cause, and run `make image` again.",
            ALLOW_UNTESTED,
        )


def _exported(engine: Engine, image_id: str) -> Generator[bytes, None, None]:
    """All layers as one archive. Unlike `save`, `export` makes no temporary copy."""
    container = engine.call("create", "--network=none", image_id, "never-started")
    try:
        with tempfile.TemporaryFile() as complaints:
            command = [engine.executable, "export", container]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=complaints) as export:
                assert export.stdout
                yield from iter(partial(export.stdout.read, _CHUNK_BYTES), b"")
            if export.returncode:
                complaints.seek(0)
                said = complaints.read().decode(errors="replace").strip()
                raise CheckFailed(f"`{engine.name} export` failed", said)
    finally:
        engine.call("rm", "--volumes", container)
