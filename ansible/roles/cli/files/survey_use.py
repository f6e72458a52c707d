"""On a host: the jobs and processes that a removal would break. Changes nothing.

The arguments are the folder of Slurm's commands, then the programs that are to go. With no
programs, what is to go may serve any job.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDERS = {"k2box": "/opt/k2box/releases/", "apptainer": "/opt/k2box/apptainer/"}
PROCESSES = Path("/proc")


def command_lines() -> Iterator[tuple[Path, list[str]]]:
    for process in PROCESSES.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            yield process, os.fsdecode((process / "cmdline").read_bytes()).split("\0")


def processes_using(programs: list[str]) -> Iterator[str]:
    folders = tuple(FOLDERS[program] for program in programs)
    for process, words in command_lines():
        # A script comes after its interpreter and that one's options.
        paths = [os.path.realpath(word) for word in words[:3] if word.startswith("/usr/local/bin/")]
        with contextlib.suppress(OSError):
            paths.append(os.readlink(process / "exe"))
        is_node_check = words[3:4] == ["doctor"]
        if not is_node_check and any(path.startswith(folders) for path in (*words[:3], *paths)):
            yield f"process {process.name}"


def ask_slurm(*command: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        # SQUEUE_* variables would filter the list.
        return subprocess.check_output(command, env={}, text=True, errors="replace", timeout=30)
    return None


def jobs_using(programs: list[str], slurm_bin: str) -> list[str]:
    here = ("--nodelist=localhost", "--states=running,suspended")
    listed = ask_slurm(f"{slurm_bin}/squeue", "--noheader", "--all", "--format=%A", *here)
    if listed is None:  # nothing tells what they run, so all of them count
        titles = (re.match(r"slurmstepd: \[(\d+)", words[0]) for _, words in command_lines())
        return sorted({title[1] for title in titles if title})

    def may_start_one(job: str) -> bool:
        script = ask_slurm(f"{slurm_bin}/scontrol", "write", "batch_script", job, "-") or ""
        return any(re.search(rf"\b{program}\b(?!/job-scratch)", script) for program in programs)

    return [job for job in listed.split() if not programs or may_start_one(job)]


def survey(slurm_bin: str, programs: list[str]) -> list[str]:
    return [*(f"job {job}" for job in jobs_using(programs, slurm_bin)), *processes_using(programs)]


if __name__ == "__main__":
    print(json.dumps(survey(sys.argv[1], sys.argv[2:])))
