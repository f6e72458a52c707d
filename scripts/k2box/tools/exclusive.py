"""File locks between k2box processes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from k2box import paths
from k2box.console import say


@contextlib.contextmanager
def exclusive(lock_file: Path, holder: str) -> Iterator[None]:
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for {holder} to finish")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def build_lock() -> contextlib.AbstractContextManager[None]:
    """Builds that share a cache also share its context folder, and the second has less to do."""
    return exclusive(paths.cache_dir() / "build/lock", "another k2box build")
