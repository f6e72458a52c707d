"""Shared memory, limits and CPUs: what DataLoader workers and NCCL run out of."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from k2box.catalog.manifest import MIN_SHM_BYTES, Manifest
from k2box.checks.request import Request
from k2box.checks.result import FAIL, PASS, SKIP, WARN, Result
from k2box.console import human_size
from k2box.node import limits
from k2box.node.cpus import Cpus, allotted_cpus
from k2box.node.limits import UNLIMITED, Limit
from k2box.node.memory import SHM, SharedMemory, shared_memory
from k2box.node.surroundings import imported_torch, in_container

_A_FEW_BATCHES = 128 << 20
# Each tensor that a worker shares holds a descriptor; the usual 1024 are too few.
_FEWEST_FILES, _ENOUGH_FILES = 4096, 16384
_THROUGH_LAUNCHER = "`k2box run` does that."


def check_shm(request: Request) -> Result:
    manifest = Manifest.of_this_image()
    result = judge_shm(shared_memory(), manifest.min_shm_bytes if manifest else MIN_SHM_BYTES)
    if result.status == FAIL:
        return result
    try:
        with tempfile.TemporaryFile(dir=SHM) as probe:
            os.posix_fallocate(probe.fileno(), 0, 1 << 20)
    except OSError as error:
        fix = f"mount -o remount,rw {SHM} && chmod 1777 {SHM}  # as root"
        return Result(FAIL, f"cannot write to {SHM}: {error.strerror}", fix)
    return result


def judge_shm(shm: SharedMemory, needed: int) -> Result:
    need = f"training needs {human_size(needed)} or more"
    if shm.size < needed:
        detail = f"{SHM} holds only {human_size(shm.size)}, and {need}"
        return Result(FAIL, detail, _how_to_enlarge_shm())
    detail = f"{human_size(shm.usable)} of {SHM}'s {human_size(shm.size)} is usable"
    fix = f"ls -lhS {SHM}  # then remove what dead jobs left there"
    if shm.cgroup and shm.usable < shm.free:
        detail += f" under the cgroup's memory limit of {human_size(shm.cgroup.limit)}"
        fix = "Ask for more memory: sbatch --mem=32G, or docker run --memory=32g."
    if shm.usable >= 0.9 * needed:  # some of /dev/shm is always in use
        return Result(PASS, detail)
    return Result(FAIL if shm.usable < _A_FEW_BATCHES else WARN, f"only {detail}, and {need}", fix)


def _how_to_enlarge_shm() -> str:
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return f"Mount a volume with `emptyDir: {{medium: Memory}}` at {SHM}."
    if in_container():
        return f"Start the container with --shm-size=8g. {_THROUGH_LAUNCHER}"
    return f"mount -o remount,size=50% {SHM}  # as root"


def check_open_files(request: Request) -> Result:
    return judge_open_files(limits.open_files())


def judge_open_files(limit: Limit) -> Result:
    detail = f"a process may have {_count(limit.soft)} open files (hard limit {_count(limit.hard)})"
    if limit.soft_reaches(_ENOUGH_FILES):
        return Result(PASS, detail)
    if limit.hard_reaches(_ENOUGH_FILES):
        fix = f"ulimit -n {65536 if limit.hard_reaches(65536) else limit.hard}  # or: k2box run"
    else:
        fix = _raise_hard_limit("nofile=65536", "LimitNOFILE=131072")
    status = WARN if limit.soft_reaches(_FEWEST_FILES) else FAIL
    return Result(status, f"{detail}, and each tensor shared with a worker takes one", fix)


def check_memlock(request: Request) -> Result:
    return judge_memlock(limits.locked_memory())


def judge_memlock(limit: Limit, infiniband: bool | None = None) -> Result:
    if limit.soft == UNLIMITED:
        return Result(PASS, "locked memory is unlimited")
    if infiniband is None:
        infiniband = any(Path("/dev/infiniband").glob("uverbs*"))
    detail = f"locked memory is limited to {human_size(limit.soft)}"
    if not infiniband:
        return Result(SKIP, f"{detail}, which matters only with InfiniBand, and none is here")
    if limit.hard == UNLIMITED:
        fix = "ulimit -l unlimited  # or: k2box run"
    else:
        fix = _raise_hard_limit("memlock=-1", "LimitMEMLOCK=infinity")
    status = WARN if limit.soft_reaches(1 << 30) else FAIL
    return Result(status, f"{detail}, and NCCL locks all its InfiniBand buffers", fix)


def _raise_hard_limit(docker: str, systemd: str) -> str:
    return (
        f"Raise the hard limit: `docker run --ulimit {docker}`, or {systemd} in slurmd's unit, "
        "which `ansible-playbook site.yml` sets."
    )


def _count(limit: int) -> str:
    return "unlimited" if limit == UNLIMITED else str(limit)


def check_threads(request: Request) -> Result:
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if torch := imported_torch():
        threads = torch.get_num_threads()
    elif setting.isdecimal() and int(setting):
        threads = int(setting)
    else:
        threads = len(os.sched_getaffinity(0))  # OpenMP's default
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")  # torchrun's, which share one task's CPUs
    return judge_threads(threads, allotted_cpus(), int(ranks) if ranks.isdecimal() else 1)


def judge_threads(threads: int, cpus: Cpus, ranks: int = 1) -> Result:
    who = f"each of {ranks} ranks" if ranks > 1 else "each process"
    detail = f"threads: {threads} in {who}; CPUs: {cpus.count}, by {cpus.source}"
    if threads == 1 or threads * ranks <= cpus.count:
        return Result(PASS, detail)
    share = max(1, cpus.count // max(1, ranks))
    fix = (
        f"export OMP_NUM_THREADS={share} MKL_NUM_THREADS={share}  # 1 where workers run in parallel"
    )
    return Result(WARN, f"{detail}. Threads that wait for a CPU stall the others", fix)
