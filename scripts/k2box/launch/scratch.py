"""A private, node-local folder for each run, removed afterwards."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import stat
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from k2box.errors import CheckFailed
from k2box.node.filesystems import filesystem_type, flock_error, is_local, scratch_record

_PREFIX = "k2box-run-"
_ABANDONED_SECONDS = 60  # a younger folder's owner may be just about to lock it


class ScratchRoot(NamedTuple):
    path: Path
    passed_over: tuple[str, ...] = ()  # why each better choice would not do


def choose_root(environ: Mapping[str, str], configured: Path | None) -> ScratchRoot:
    """The first candidate that is local and locks."""
    candidates = (
        _own_scratch(environ),
        configured,
        environ.get("SLURM_TMPDIR"),
        environ.get("TMPDIR"),
        "/tmp",
    )
    reasons: list[str] = []
    for path in dict.fromkeys(Path(os.path.realpath(each)) for each in candidates if each):
        if not is_local(path):
            reasons.append(f"{path} is on {filesystem_type(path)}, which is not local")
        elif error := flock_error(path):
            reasons.append(f"no file can be locked in {path}: {error.strerror}")
        else:
            return ScratchRoot(path, tuple(reasons))
    raise CheckFailed(
        "there is no folder for scratch files",
        *reasons,
        "Name one on a local disk: export TMPDIR=/path/to/folder",
    )


def _own_scratch(environ: Mapping[str, str]) -> str | Path | None:
    """The folder that the prolog made for this job, or else the one that the user named."""
    named, job = environ.get("K2BOX_SCRATCH"), environ.get("SLURM_JOB_ID")
    if not job or not (record := scratch_record()):
        return named
    root = Path(record["path"])
    folder, marker = root / f"job-{job}", root / f".k2box-job-{job}"
    with contextlib.suppress(OSError):
        # Any user can make a folder of that name, but not a marker that belongs to root.
        if (marker.lstat().st_uid, folder.lstat().st_uid) == (root.stat().st_uid, os.geteuid()):
            return folder
    # A job inherits the variable from the one that submitted it, whose epilog deletes that folder.
    return None if named and named.startswith(f"{root}/job-") else named


def scratch_path(root: Path, name: str) -> Path:
    return root / f"{_PREFIX}{name}"


@contextlib.contextmanager
def scratch_folder(path: Path) -> Iterator[None]:
    """Tasks on one node may share it. Each holds a lock, and the last to leave removes it."""
    _sweep(path.parent)
    descriptor = _enter(path)
    try:
        yield
    finally:
        os.close(descriptor)
        remove_if_unused(path)


@contextlib.contextmanager
def one_task_at_a_time(path: Path, work: str) -> Iterator[None]:
    """Among the tasks that share this scratch folder."""
    with open(path / f".k2box-{work}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _enter(path: Path) -> int:
    while True:
        with contextlib.suppress(FileExistsError):
            path.mkdir(mode=0o700)
        # Either call finds nothing if a task that has already ended removes the folder just now.
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            if os.fstat(descriptor).st_uid != os.geteuid():
                raise CheckFailed(f"{path} belongs to another user", "Start the command again.")
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor


def remove_if_unused(path: Path) -> None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(path, ignore_errors=True)
        if path.exists():
            _make_writable(path)
            shutil.rmtree(path, ignore_errors=True)


def _make_writable(path: Path) -> None:
    """Copies of a corpus are often read-only."""
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)


def _sweep(root: Path) -> None:
    """Remove what this user's killed runs left, for nodes that have no epilog to do it."""
    for path in root.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            status = path.lstat()
            if status.st_uid == os.geteuid() and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                remove_if_unused(path)
