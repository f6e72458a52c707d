"""Images of a few megabytes, made of this machine's shell, with records written for them."""

import json
import os
import random
import re
import shutil
import subprocess
from dataclasses import dataclass

from k2box.catalog.manifest import LABEL, Manifest
from k2box.catalog.record import Record, RecordedCheck

MANIFEST = Manifest("a40", "8.6", "torch1.13", "11.7", "450.80.02", k2_sha256="0" * 64)
GREETING = 'two words, "quoted"'
_PROGRAMS = ("sh", "cat", "env", "sleep", "stat")
_DOCKERFILE = r"""
FROM scratch
COPY base/ /
COPY top/ /
ENV PATH=/opt/tools/bin:/bin GREETING="two words, \"quoted\""
WORKDIR /opt
CMD ["cat", "/version"]
"""


@dataclass(frozen=True)
class TinyImage:
    tag: str
    id: str

    @property
    def immutable_tag(self):
        return MANIFEST.immutable_tag(self.id)

    def record(self, status="pass", device="cpu", tested_at="2026-01-01T00:00:00Z"):
        checks = (RecordedCheck("starts", "pass"), RecordedCheck("imports", status))
        return Record(self.id, MANIFEST, device, checks, "tests", tested_at)


def build(engine, context, tag, version):
    """Images from one `context` share their large lower layer, as after a small upgrade."""
    if not (context / "base").exists():
        _fill_base(context / "base")
    (context / "top").mkdir(exist_ok=True)
    (context / "top/version").write_text(f"{version}\n")
    (context / "Dockerfile").write_text(_DOCKERFILE)
    layers = ["--layers"] if engine.name == "podman" else []
    label = f"{LABEL}={MANIFEST.to_json()}"
    subprocess.run(
        [engine.executable, "build", "--quiet", *layers, "--label", label, "-t", tag, context],
        env={**os.environ, "DOCKER_BUILDKIT": "0"},  # needs no plugin
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return TinyImage(tag, engine.image_id(tag))


def bill_of_materials(image):
    return json.dumps({"bomFormat": "CycloneDX", "metadata": {"component": {"name": image.id}}})


def _fill_base(root):
    for program in _PROGRAMS:
        path = shutil.which(program, path=os.defpath)
        libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", path], text=True))
        for source, target in [(path, f"/bin/{program}"), *zip(libraries, libraries)]:
            copy = root / target.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
    (root / "opt").mkdir()
    (root / "opt/weights").write_bytes(random.Random(0).randbytes(2 << 20) + bytes(8 << 20))
    os.utime(root / "opt/weights", (1_600_000_000, 1_600_000_000))
    # Suites run side by side, and each removes its images, so no two contexts may give the same.
    (root / "context").write_text(str(root))
    (root / "version").write_text("hidden by the layer above\n")
