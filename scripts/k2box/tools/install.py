"""The locked programs: each set is installed into a folder of its own on first use."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import Sequence
from pathlib import Path

from k2box import paths
from k2box.console import say
from k2box.engines import Engine, locked_podman_path, normalise_choice, usable_engines
from k2box.errors import K2boxError
from k2box.fetch import fetch, path_of, store
from k2box.lock.model import LockedFile
from k2box.lock.wanted import STATIC_PROGRAMS, load_current_lock
from k2box.tools import locked_podman
from k2box.tools.exclusive import exclusive

_STAMP = ".k2box-files"


def tool_files(name: str) -> Sequence[LockedFile]:
    lock = load_current_lock(paths.project_dir())
    if ("conda", name) not in lock:
        known = ", ".join(each for kind, each in lock if kind == "conda")
        raise K2boxError(f"no locked tool is called {name!r}", f"Choose one of: {known}.")
    return lock["conda", name].files


def ensure_tool(name: str) -> Path:
    """The folder that holds a locked tool, with its programs in bin/."""
    files = tool_files(name)
    folder = paths.home_dir() / "tools" / name
    stamp = folder / _STAMP
    with exclusive(folder.with_name(f".{name}.lock"), f"another install of {name}"):
        if not stamp.exists() or stamp.read_text() != _stamp_text(files, folder):
            shutil.rmtree(folder, ignore_errors=True)
            say(f"Installing the locked {name} into {folder}")
            install(files, folder, folder)
            stamp.write_text(_stamp_text(files, folder))
    return folder


def ensure_engine(choice: str | None = None) -> Engine:
    """Docker when its daemon answers, else Podman, else the locked Podman."""
    engine = next(usable_engines(choice), None)
    if engine and engine.choice != "locked":
        return engine
    if normalise_choice(choice) == "docker":
        raise K2boxError(
            "no Docker daemon answers",
            "Start it (sudo systemctl start docker), and be in the group docker."
            if shutil.which("dockerd")
            else "Install it: sudo apt-get install docker.io",
            "Or leave ENGINE unset, and k2box uses Podman, which needs no daemon.",
        )
    locked_podman.set_up(ensure_tool("podman"), podman_init())
    return Engine("podman", str(locked_podman_path()))


def podman_init() -> LockedFile:
    return load_current_lock(paths.project_dir())[STATIC_PROGRAMS].named("catatonit")


def _stamp_text(files: Sequence[LockedFile], folder: Path) -> str:
    return "\n".join([str(folder), *(file.sha256 for file in files)])


def install(files: Sequence[LockedFile], folder: Path, prefix: Path) -> None:
    """Into `folder`, to be run from `prefix`."""
    import rattler

    fetch(files)
    records = []
    for file in files:
        index = rattler.IndexJson.from_package_archive(path_of(file))
        record = rattler.PackageRecord(
            name=index.name,
            version=str(index.version),
            build=rattler.BuildString(str(index.build)),
            build_number=index.build_number,
            subdir=file.file.partition("/")[0],
            sha256=bytes.fromhex(file.sha256),
        )
        address, channel = path_of(file).as_uri(), store.inputs_dir().as_uri()
        records.append(rattler.RepoDataRecord(record, file.basename, address, channel))
    with store.workspace() as unpacked:
        asyncio.run(
            rattler.install(
                records,
                folder,
                cache_dir=unpacked,
                alternative_target_prefix=prefix,
                execute_link_scripts=False,
                show_progress=False,
            )
        )
