"""On the controller: pack k2box and its pure-Python libraries for the nodes' own Python."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
from pathlib import Path

from k2box import paths
from k2box.files import replacing
from k2box.packing import standalone_files


def pack() -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        folders: set[Path] = set()
        for name, content in standalone_files().items():
            # Named folders get their mode from here, not from the node's umask.
            for folder in sorted(set(Path(name).parents) - folders):
                folders.add(folder)
                entry = tarfile.TarInfo(str(folder))
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(entry)
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755 if name.startswith("bin/") else 0o644
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


if __name__ == "__main__":
    packed = pack()
    release = hashlib.sha256(packed).hexdigest()[:12]
    path = paths.cache_dir() / "nodes" / f"k2box-{release}.tar"
    if not path.exists():
        with replacing(path) as temporary:
            temporary.write_bytes(packed)
    print(json.dumps({"archive": str(path), "release": release}))
