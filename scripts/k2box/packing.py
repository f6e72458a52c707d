"""k2box's own files, as they are copied into an image, onto a node, or into a job."""

from __future__ import annotations

import importlib.util
import io
import os
import zipfile
from pathlib import Path

from k2box import paths
from k2box.errors import K2boxError

# -I keeps a user's PYTHONPATH and ~/.local out. The link is resolved once, so that a running
# job keeps importing from its own release after an upgrade.
_PROGRAM = b"""#!/usr/bin/python3 -I
import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + "/lib")
from k2box.cli import main

sys.exit(main())
"""
# Each library, then what may serve in its place: tomllib is tomli under another name.
_LIBRARIES = (("tomli", "tomllib"), ("shtab",), ("webencodings",), ("yaml",))


def read_source(path: Path) -> bytes:
    # A checkout with CRLF line ends must give the same image, and scripts that start.
    data = path.read_bytes()
    return data if b"\0" in data else data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def source_files(root: Path) -> dict[str, bytes]:
    """The files below a folder, without what editors and Python leave there."""
    files = {}
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(n for n in folders if n not in ("__pycache__", "_data") and n[0] != ".")
        for name in sorted(names):
            if name[0] not in ".#" and not name.endswith(("~", ".orig", ".rej", ".so")):
                path = Path(parent, name)
                files[path.relative_to(root).as_posix()] = read_source(path)
    return files


def standalone_files() -> dict[str, bytes]:
    """bin/k2box, and in lib/ all that it needs on a bare Python of 3.9 or later."""
    folders = {"k2box": paths.PACKAGE_DIR, **{names[0]: _folder_of(names) for names in _LIBRARIES}}
    files = {"bin/k2box": _PROGRAM}
    for package, folder in folders.items():
        files.update({f"lib/{package}/{name}": data for name, data in source_files(folder).items()})
    for file in sorted(paths.project_dir().glob("images/*.toml")):
        files[f"lib/k2box/_data/images/{file.name}"] = read_source(file)
    return files


def importable_zip() -> bytes:
    """The same lib/, for the PYTHONPATH of an Ansible module."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in standalone_files().items():
            archive.writestr(name.removeprefix("lib/"), content)
    return packed.getvalue()


def _folder_of(names: tuple[str, ...]) -> Path:
    for name in names:
        if (found := importlib.util.find_spec(name)) and found.origin:
            return Path(found.origin).parent
    raise K2boxError(f"this Python lacks {names[0]}", "Install k2box there again.")
