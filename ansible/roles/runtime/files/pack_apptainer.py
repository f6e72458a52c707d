"""On the controller: pack the locked Apptainer, laid out to run from the nodes' /opt."""

from __future__ import annotations

import hashlib
import json
import tarfile
import tempfile
from pathlib import Path

from k2box import paths
from k2box.files import replacing
from k2box.tools.install import install, tool_files

NOT_NEEDED = ("include", "share/doc", "share/man", "share/locale", "libexec/cni", "conda-meta")
# Only `apptainer` goes on the nodes' PATH, so these are linked where it looks first.
HELPERS = ("fuse-overlayfs", "gocryptfs", "mksquashfs", "squashfuse", "squashfuse_ll", "unsquashfs")


def for_nodes(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if entry.name.removeprefix("./") in NOT_NEEDED or entry.name.endswith(".a"):
        return None
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def main() -> None:
    recipe = (NOT_NEEDED, HELPERS, [file.sha256 for file in tool_files("apptainer")])
    release = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    prefix = Path("/opt/k2box/apptainer", release)
    archive = paths.cache_dir() / "nodes" / f"apptainer-{release}.tar"
    if not archive.exists():
        with replacing(archive) as part, tempfile.TemporaryDirectory(dir=archive.parent) as folder:
            install(tool_files("apptainer"), Path(folder), prefix)
            for name in HELPERS:
                Path(folder, "libexec/apptainer/bin", name).symlink_to(f"../../../bin/{name}")
            with tarfile.open(part, "w") as tar:
                tar.add(folder, ".", filter=for_nodes)
    print(json.dumps({"archive": str(archive), "prefix": str(prefix)}))


if __name__ == "__main__":
    main()
