"""What an ordinary user's job finds, and what it leaves."""

import json

import pytest
from tests.cluster.helpers import WaitingJob, as_root, host_of

PROBE = """
import fcntl, json, os, resource, shutil, stat
scratch = "/scratch/job-" + os.environ["SLURM_JOB_ID"]
with open(scratch + "/lock", "w") as first, open(scratch + "/lock") as second:
    fcntl.flock(first, fcntl.LOCK_EX)
    try:
        fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        excludes = False
    except BlockingIOError:
        excludes = True
ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
print(json.dumps({
    "nofile": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
    "memlock_kib": resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] >> 10,
    "shm_percent": round(100 * shutil.disk_usage("/dev/shm").total / ram),
    "scratch_mode": stat.filemode(os.stat(scratch).st_mode),
    "scratch_is_mine": os.stat(scratch).st_uid == os.getuid(),
    "flock_excludes": excludes,
    "gpus": os.environ["CUDA_VISIBLE_DEVICES"],
}))
"""


def exists(lab, path, on="node1"):
    return host_of(lab, on).file(path).exists


def test_limits_shm_and_scratch_on_both_nodes(lab):
    srun = "ulimit -Sn 1024 -Sl 64; srun --nodes=2 --gpus-per-node=2 python3 -"
    wanted = {
        "nofile": lab.nofile,
        "memlock_kib": lab.memlock_kib,
        "shm_percent": 75,
        "scratch_mode": "drwx------",
        "scratch_is_mine": True,
        "flock_excludes": True,
        "gpus": "0,1",
    }
    assert [*map(json.loads, lab.run(srun, stdin=PROBE).stdout.splitlines())] == [wanted] * 2


def test_without_the_setting_the_shells_limit_would_travel(lab):
    seen = lab.run("ulimit -Sn 1024; srun --propagate=NOFILE sh -c 'ulimit -Sn'").stdout
    assert seen.strip() == "1024"


@pytest.fixture(scope="module")
def neighbour(lab):
    """Another job of the same user, on the same node."""
    job = WaitingJob(lab, "--nodelist=node1", "echo precious > $K2BOX_SCRATCH/work")
    yield job
    job.cancel()


@pytest.mark.parametrize("outcome", ["COMPLETED", "FAILED", "CANCELLED"])
def test_scratch_goes_with_its_job_alone(lab, neighbour, outcome):
    fill = "mkdir $K2BOX_SCRATCH/a; touch $K2BOX_SCRATCH/a/b; chmod 0 $K2BOX_SCRATCH/a"
    job = WaitingJob(lab, "--nodes=2", fill)
    assert exists(lab, f"{job.scratch}/a/b") and exists(lab, job.scratch, "node2")
    assert (
        job.cancel() if outcome == "CANCELLED" else job.end(int(outcome == "FAILED"))
    ) == outcome
    for node in lab.nodes:
        assert not exists(lab, job.scratch, node)
    assert exists(lab, f"{neighbour.scratch}/work")


def test_cleanup_follows_no_link_crosses_no_mount_and_drains_nothing(lab, neighbour):
    links = f"cd $K2BOX_SCRATCH; mkdir mounted; ln -s {neighbour.scratch} link; cd"
    job = WaitingJob(lab, "--nodelist=node1", links)
    as_root(lab, f"mount --bind {neighbour.scratch} {job.scratch}/mounted", "node1")
    try:
        assert job.end() == "COMPLETED"
        assert as_root(lab, f"ls {job.scratch}", "node1") == "mounted"
    finally:
        as_root(lab, f"umount {job.scratch}/mounted && rm -r {job.scratch}", "node1")
    assert exists(lab, f"{neighbour.scratch}/work")
    assert "drain" not in lab.run("sinfo --noheader --format=%T").stdout
