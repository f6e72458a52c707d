"""The Python processes of a job on this node, containers included."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from k2box.errors import K2boxError
from k2box.node import processes

_PYTHON = re.compile(r"/(lib)?python\d[\d.]*\w?(\.so[.\d]*)?( \(deleted\))?$", re.MULTILINE)

# `k2box run` waits outside the container, where there may be no py-spy to read it with.
_LAUNCHER = re.compile(r"(?:[^\0]*\0){1,2}(?:[^\0]*/)?k2box\0run\0")


def find_processes(pids: Sequence[int] = (), job: str | None = None) -> list[int]:
    """Those named and their descendants, or a Slurm job's, or else all that have loaded torch.

    The kernel shows a process's memory map only to its owner and root, so others' drop out.
    """
    parent_of = processes.parents()
    for pid in pids:
        if pid not in parent_of:
            raise K2boxError(f"there is no process {pid}", "Leave it out to dump all your ranks.")
    candidates = {*pids, *processes.descendants(pids, parent_of)} if pids else set(parent_of)
    found = []
    for pid in sorted(candidates - _lineage(os.getpid(), parent_of)):
        if job and not _belongs_to(job, processes.environment(pid)):
            continue
        if _LAUNCHER.match(processes.read(pid, "cmdline")):
            continue
        maps = processes.read(pid, "maps")
        # A named process whose map is hidden is kept, so that the user learns why.
        hidden = not maps and pid in pids
        if hidden or (_PYTHON.search(maps) if pids or job else "libtorch_python" in maps):
            found.append(pid)
    return found


def _belongs_to(job: str, environ: Mapping[str, str]) -> bool:
    array_task = f"{environ.get('SLURM_ARRAY_JOB_ID')}_{environ.get('SLURM_ARRAY_TASK_ID')}"
    return job in (environ.get("SLURM_JOB_ID"), array_task)


def _lineage(pid: int, parent_of: Mapping[int, int]) -> set[int]:
    """The process and its ancestors."""
    lineage = set()
    while pid in parent_of and pid not in lineage:
        lineage.add(pid)
        pid = parent_of[pid]
    return lineage
