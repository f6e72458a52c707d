import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from k2box.node.cpus import Cpus, allotted_cpus
from k2box.node.filesystems import filesystem_type, flock_error, is_local
from k2box.node.limits import UNLIMITED, Limit
from k2box.node.memory import CgroupMemory, SharedMemory, cgroup_memory, shared_memory

GIB = 1 << 30


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return folder


@pytest.fixture
def many_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))


@pytest.mark.usefixtures("many_cpus")
def test_cgroup_v2_limits_are_found_on_an_ancestor(tmp_path):
    files = {
        "cgroup": "0::/job_7/step_0",
        "mountinfo": f"30 1 0:26 / {tmp_path}/cg rw shared:4 - cgroup2 cgroup2 rw",
        "cg/job_7/step_0/memory.max": "max",
        "cg/job_7/step_0/cpu.max": "max 100000",
        "cg/job_7/memory.max": 8 * GIB,
        "cg/job_7/memory.current": 5 * GIB,
        "cg/job_7/memory.stat": f"shmem 7\nactive_file {GIB}\ninactive_file {2 * GIB}",
        "cg/job_7/cpu.max": "350000 100000",
    }
    proc = write_tree(tmp_path, files)
    assert cgroup_memory(proc) == CgroupMemory(limit=8 * GIB, used=2 * GIB)
    assert allotted_cpus({}, proc) == Cpus(3, "the cgroup's CPU quota")


@pytest.mark.usefixtures("many_cpus")
def test_cgroup_v1_as_a_container_sees_it(tmp_path):
    files = {
        "cgroup": "4:memory:/docker/c1\n2:cpu,cpuacct:/docker/c1\n0::/",
        "mountinfo": f"31 1 0:27 /docker/c1 {tmp_path}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        f"32 1 0:28 /docker/c1 {tmp_path}/memory rw - cgroup cgroup rw,memory",
        "memory/memory.limit_in_bytes": 2 * GIB,
        "memory/memory.usage_in_bytes": GIB,
        "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB // 2}",
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
    }
    proc = write_tree(tmp_path, files)
    assert cgroup_memory(proc) == CgroupMemory(limit=2 * GIB, used=GIB // 2)
    assert allotted_cpus({}, proc) == Cpus(64, "CPU affinity")
    write_tree(tmp_path, {"memory/memory.limit_in_bytes": 9223372036854771712})
    assert cgroup_memory(proc) is None


@pytest.mark.usefixtures("many_cpus")
def test_slurm_bounds_the_cpus_where_it_does_not_pin_them(tmp_path):
    environ = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_CPUS_PER_TASK": "6"}
    assert allotted_cpus(environ, tmp_path) == Cpus(6, "the Slurm allocation")


def test_usable_shm_counts_the_memory_limit(tmp_path):
    assert SharedMemory(64 * GIB, 60 * GIB, CgroupMemory(4 * GIB, GIB)).usable == 3 * GIB
    assert SharedMemory(64 * GIB, 60 * GIB).usable == 60 * GIB
    assert shared_memory(tmp_path / "missing").usable == 0


def test_the_deepest_and_latest_mount_holds_a_path(tmp_path):
    mounts = """\
1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 0:30 / /my\\040work rw - autofs systemd-1 rw
3 2 0:31 / /my\\040work rw shared:9 - lustre 10.0.0.1@tcp:/work rw
4 3 0:32 / /my\\040work/tmp rw - tmpfs tmpfs rw"""
    proc = write_tree(tmp_path, {"mountinfo": mounts})
    assert filesystem_type(Path("/my work/exp"), proc) == "lustre"
    assert filesystem_type(Path("/my workshop"), proc) == "ext4"
    assert not is_local(Path("/my work"), proc)
    assert is_local(Path("/my work/tmp/x"), proc)


def test_the_flock_probe_leaves_nothing_and_reports_errors(tmp_path):
    assert flock_error(tmp_path) is None
    assert not list(tmp_path.iterdir())
    assert flock_error(tmp_path / "missing").errno == errno.ENOENT


def test_unlimited_is_above_every_number():
    assert Limit(1024, UNLIMITED).hard_reaches(1 << 40)
    assert not Limit(1024, UNLIMITED).soft_reaches(1025)
    assert not Limit(1024, 1 << 40).hard_reaches(UNLIMITED)


def test_soft_limits_are_raised_to_the_hard_ones():
    code = """
import resource
from k2box.node import limits
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 900))
resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 4096))
limits.raise_limits()
print(*limits.open_files(), *limits.locked_memory())
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"900 900 4096 4096\n"


def test_an_unknown_file_system_is_local_only_if_the_site_says_so(tmp_path, monkeypatch):
    proc = write_tree(tmp_path, {"mountinfo": "1 0 0:30 / / rw - newfs server:/ rw"})
    monkeypatch.setattr("k2box.node.filesystems.SCRATCH_RECORD", tmp_path / "scratch.json")
    assert not is_local(Path("/scratch"), proc)
    (tmp_path / "scratch.json").write_text('{"filesystems": ["newfs"]}')
    assert is_local(Path("/scratch"), proc)
