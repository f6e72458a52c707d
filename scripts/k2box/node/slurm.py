"""This process's place in a Slurm job, read from the environment."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from k2box.node.filesystems import PROC_SELF, read_kernel_file

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # the batch, extern and interactive steps are numbered from here


@dataclass(frozen=True)
class Step:
    """Outside `srun`, as in a batch script, a process is one task on one node."""

    job_id: str
    step_id: str | None = None  # None outside `srun`
    restarts: int = 0
    job_nodes: int = 1
    nodes: int = 1
    node_rank: int = 0
    tasks: int = 1
    rank: int = 0
    local_tasks: int = 1
    local_rank: int = 0
    first_host: str = "127.0.0.1"
    cpus: int = 0  # this task's; 0 if Slurm does not say


def current_step(environ: Mapping[str, str]) -> Step | None:
    """None outside a Slurm job."""
    job_id = environ.get("SLURM_JOB_ID") or environ.get("SLURM_JOBID")
    if not job_id:
        return None

    def number(name: str, default: int) -> int:
        text = environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() else default

    restarts, job_nodes = number("RESTART_COUNT", 0), number("JOB_NUM_NODES", 1)
    step_id = number("STEP_ID", _FIRST_SPECIAL_STEP)
    if step_id >= _FIRST_SPECIAL_STEP:
        return Step(job_id, None, restarts, job_nodes, cpus=number("CPUS_ON_NODE", 0))
    # Of the tasks of `srun --pty bash`, only one takes commands. Steps that are started from it
    # inherit the variable, but have no terminal.
    if "SLURM_PTY_PORT" in environ and _has_terminal():
        return Step(job_id, str(step_id), restarts, job_nodes, cpus=number("CPUS_ON_NODE", 0))
    nodes, node_rank = number("STEP_NUM_NODES", job_nodes), number("NODEID", 0)
    tasks = number("STEP_NUM_TASKS", number("NTASKS", nodes))
    local_tasks = _tasks_on(node_rank, environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    local_tasks = local_tasks or max(1, tasks // max(1, nodes))
    hosts = environ.get("SLURM_STEP_NODELIST") or environ.get("SLURM_JOB_NODELIST", "")
    node_cpus = number("CPUS_ON_NODE", 0)
    return Step(
        job_id=job_id,
        step_id=str(step_id),
        restarts=restarts,
        job_nodes=job_nodes,
        nodes=nodes,
        node_rank=node_rank,
        tasks=tasks,
        rank=number("PROCID", 0),
        local_tasks=local_tasks,
        local_rank=number("LOCALID", 0),
        first_host=first_host(hosts) or Step.first_host,
        cpus=number("CPUS_PER_TASK", node_cpus and max(1, node_cpus // local_tasks)),
    )


def signals_every_process(proc: Path = PROC_SELF) -> bool:
    """Whether this is a job that Slurm tracks without a cgroup.

    At its end, Slurm then sends TERM to all its processes, and not only to the tasks.
    """
    if "SLURMD_NODENAME" not in os.environ:
        return False
    tracked = r"^\d+:(freezer)?:.*/step_"  # version 1 tracks with the freezer
    return not re.search(tracked, read_kernel_file(proc / "cgroup"), re.MULTILINE)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


def first_host(hostlist: str) -> str:
    """`gpu[07-09,12],big1` gives `gpu07`. Containers have no scontrol to ask."""
    return re.sub(r"\[(\d+)[^]]*\]", r"\1", hostlist).partition(",")[0].strip()


def _tasks_on(node_rank: int, counts: str) -> int:
    """From a list such as `4(x2),3`."""
    for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts):
        node_rank -= int(repeats or 1)
        if node_rank < 0:
            return int(count)
    return 0
