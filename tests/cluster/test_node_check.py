"""The check drains a broken node, and resumes only what it drained."""

import contextlib

import pytest
from tests.cluster.helpers import HOOKS, as_root, eventually

NODE = "node1"


def status(lab):
    """The state, with the reason while drained. Slurm 24.11 goes on showing it afterwards."""
    shown = as_root(lab, f"sinfo --noheader --nodes={NODE} --format='%T %E'")
    return shown if shown.startswith("drain") else shown.split()[0]


def check(lab):
    as_root(lab, f"env -i {HOOKS}/health-check", NODE)
    return status(lab)


@contextlib.contextmanager
def during(lab, fault, cure):
    as_root(lab, fault, NODE)
    try:
        yield
    finally:
        as_root(lab, cure, NODE)


def read_only_scratch(lab):
    return during(lab, "mount -t tmpfs -o ro none /scratch", "umount /scratch")


@pytest.fixture(autouse=True)
def _back_in_service(lab):
    yield
    as_root(lab, f"scontrol update NodeName={NODE} State=RESUME", check=False)
    eventually(lambda: status(lab) == "idle", f"{NODE} is idle")


def test_slurm_drains_a_node_with_broken_scratch_and_takes_it_back(lab):
    # slurmd runs the check when it starts, which saves waiting for the interval.
    with read_only_scratch(lab):
        as_root(lab, "systemctl restart slurmd", NODE)
        eventually(lambda: status(lab).startswith("drained"), "the node drains")
        assert "k2box: scratch: cannot make and lock a file in /scratch" in status(lab)
        assert "Read-only file system" in status(lab)
    as_root(lab, "systemctl restart slurmd", NODE)
    eventually(lambda: status(lab) == "idle", "the node returns")
    assert lab.run(f"srun --nodelist={NODE} hostname").stdout.strip() == NODE


def test_a_broken_driver_drains_the_node(lab):
    recording = "/usr/local/share/lab/gpus.csv"
    with during(lab, f"mv {recording} {recording}.away", f"mv {recording}.away {recording}"):
        assert check(lab).startswith("drained k2box: gpu: nvidia-smi does not work")
    assert not check(lab).startswith("drain")


def test_an_admins_reason_is_kept(lab):
    as_root(lab, f"scontrol update NodeName={NODE} State=DRAIN Reason='new fans'")
    with read_only_scratch(lab):
        assert check(lab) == "drained new fans"
    assert check(lab) == "drained new fans"


def test_taking_the_scratch_role_off_drains_nothing(lab):
    """Its record and the site's settings still name the folder for a while after it has gone."""
    each = f"for path in {HOOKS}/job-scratch /scratch; do"
    with during(lab, f"{each} mv $path $path.away; done", f"{each} mv $path.away $path; done"):
        assert not check(lab).startswith("drain")


def test_what_a_user_can_cause_drains_nothing(lab):
    small = "for p in /scratch /dev/shm; do mount -t tmpfs -o size=1m,nr_inodes=2 none $p; done"
    with during(lab, small, "umount /scratch /dev/shm"):
        lab.run("for p in /scratch /dev/shm; do yes > $p/junk; done", on=NODE, check=False)
        assert lab.run("mkdir /scratch/more", on=NODE, check=False).returncode
        probe = f"sh -c '{HOOKS}/job-scratch path || echo no scratch'"
        assert lab.run(f"srun --nodelist={NODE} {probe}").stdout.strip() == "no scratch"
        assert not check(lab).startswith("drain")
