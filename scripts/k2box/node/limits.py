"""This process's resource limits."""

from __future__ import annotations

import resource
from pathlib import Path
from typing import NamedTuple

UNLIMITED = resource.RLIM_INFINITY
# Some programs close or poll every possible descriptor, and crawl under systemd's billion.
_MOST_OPEN_FILES = 1 << 20
_PID_MAX = Path("/proc/sys/kernel/pid_max")


class Limit(NamedTuple):
    soft: int
    hard: int

    def soft_reaches(self, amount: int) -> bool:
        return _reaches(self.soft, amount)

    def hard_reaches(self, amount: int) -> bool:
        return _reaches(self.hard, amount)


def _reaches(limit: int, amount: int) -> bool:
    return limit == UNLIMITED or (amount != UNLIMITED and limit >= amount)


def open_files() -> Limit:
    return Limit(*resource.getrlimit(resource.RLIMIT_NOFILE))


def locked_memory() -> Limit:
    """In bytes."""
    return Limit(*resource.getrlimit(resource.RLIMIT_MEMLOCK))


def processes() -> Limit:
    return Limit(*resource.getrlimit(resource.RLIMIT_NPROC))


def reachable_processes() -> Limit:
    """No more than there are process ids. Podman 4 lowers its own hard limit to that."""
    try:
        ids = int(_PID_MAX.read_text())
    except OSError:
        return processes()
    return Limit(*(ids if each == UNLIMITED else min(each, ids) for each in processes()))


def raised_open_files() -> Limit:
    """The most that can be had without privilege."""
    limit = open_files()
    most = _MOST_OPEN_FILES if limit.hard_reaches(_MOST_OPEN_FILES) else limit.hard
    return Limit(most, most)


def raised_locked_memory() -> Limit:
    hard = locked_memory().hard
    return Limit(hard, hard)


def raise_limits() -> None:
    """Lift the soft limits of this process, and so of its children, as far as allowed."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (raised_open_files().soft, open_files().hard))
    resource.setrlimit(resource.RLIMIT_MEMLOCK, raised_locked_memory())
