"""One machine's story: fresh, then given a Slurm by hand, then our roles, then rid of them.

The tests run in this order, each from where the last one left off.
"""

import pytest
from tests.cluster.helpers import (
    HOOKS,
    WaitingJob,
    as_root,
    eventually,
    files_of,
    host_of,
    install,
    refusal,
    write,
)

SLURM_CONF = """\
# The site's own.
ClusterName=site
SlurmctldHost=controller
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
prolog=/etc/slurm/prolog.d/*  # run in reverse
PropagateResourceLimits=ALL
Include more.conf
NodeName=controller CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""
SITE_FILES = {
    "more.conf": "TaskProlog=/etc/slurm/task-prolog\n",
    "prolog.d/10": "#!/bin/sh\necho 10 >> /tmp/ran-$SLURM_JOB_ID\n[ ! -e /tmp/refuse ] || exit 7\n",
    "prolog.d/20": "#!/bin/sh\necho 20 >> /tmp/ran-$SLURM_JOB_ID\n",
    "task-prolog": "#!/bin/sh\necho export SITE=ours\n",
}
PROBE = """
ulimit -Sn 1024
srun sh -c 'ulimit -Sn; echo $SITE; find /scratch/job-$SLURM_JOB_ID; cat /tmp/ran-$SLURM_JOB_ID'
"""
OPTED_IN = {"slurm_hooks_edit_conf": True, "slurm_hooks_restart_slurmd": True}


def play(lab, *options, **variables):
    return lab.play("--skip-tags=registry", *options, slurm_cluster_enabled=False, **variables)


def slurmd_pid(lab):
    return as_root(lab, "systemctl show --value --property=MainPID slurmd")


def test_check_mode_on_a_fresh_node_succeeds_and_changes_nothing(solo):
    before = files_of(solo), as_root(solo, "dpkg --list; df /dev/shm")
    assert solo.play("--check", "--diff").changed > 10
    assert (files_of(solo), as_root(solo, "dpkg --list; df /dev/shm")) == before


@pytest.fixture(scope="module")
def before(solo):
    """The files of a machine whose Slurm was set up by hand."""
    write(solo, "/etc/slurm/slurm.conf", SLURM_CONF)
    for name, text in SITE_FILES.items():
        write(solo, f"/etc/slurm/{name}", text, mode="755")
    if as_root(solo, "cut -d. -f1 /etc/debian_version") != "12":
        write(solo, "/etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
    write(solo, "/etc/nccl.conf", "NCCL_DEBUG=WARN\n")
    install(solo, "munge", "slurm-client", "slurmctld", "slurmd")
    as_root(solo, "systemctl start munge slurmctld slurmd")
    eventually(lambda: "idle" in as_root(solo, "sinfo", check=False), "the site's Slurm is up")
    assert solo.run(PROBE).stdout.split() == ["1024", "ours", "20", "10"]
    return files_of(solo)


@pytest.fixture(scope="module")
def job(solo, before):
    return WaitingJob(solo)


def test_the_sites_slurm_is_never_taken_over(solo, before):
    assert "which this role did not put there" in refusal(solo.play(check=False))
    assert files_of(solo) == before


def test_by_default_the_lines_are_only_printed(solo, job):
    conf, pid = host_of(solo, "controller").file("/etc/slurm/slurm.conf"), slurmd_pid(solo)
    output = play(solo).output
    assert f"- Prolog={HOOKS}/prolog" in output
    assert "- PropagateResourceLimitsExcept=MEMLOCK,NOFILE" in output
    assert "slurmd runs with its old limits" in output
    assert host_of(solo, "controller").file(f"{HOOKS}/prolog").is_executable
    assert (conf.content_string, slurmd_pid(solo), job.state) == (SLURM_CONF, pid, "RUNNING")


def test_on_request_the_hooks_join_the_sites_own(solo, job):
    pid = slurmd_pid(solo)
    play(solo, "--tags=slurm_hooks", **OPTED_IN)
    assert slurmd_pid(solo) != pid
    nofile, site, scratch, *prologs = solo.run(PROBE).stdout.split()
    assert (nofile, site, prologs) == (str(solo.nofile), "ours", ["20", "10"])
    assert scratch.startswith("/scratch/job-")
    assert "= /etc/slurm/task-prolog" in as_root(solo, "scontrol show config | grep ^TaskProlog")
    assert job.state == "RUNNING"


def test_the_sites_exit_status_is_kept(solo, job):
    environment = "env -i SLURM_JOB_ID=999 SLURM_JOB_UID=2000 SLURM_JOB_GID=2000"
    hooks = f"{environment} {HOOKS}/prolog; echo $?; {environment} {HOOKS}/epilog; echo $?"
    assert as_root(solo, f"touch /tmp/refuse; {hooks}; rm /tmp/refuse").split() == ["7", "0"]


def test_hooks_stay_while_slurm_names_them(solo, job):
    output = play(solo, "--tags=slurm_hooks", k2box_state="absent").output
    assert "Slurm still names the hooks" in output
    assert host_of(solo, "controller").file(f"{HOOKS}/prolog").exists


def test_removal_is_refused_while_jobs_use_what_it_deletes(solo, job):
    later = WaitingJob(solo, first="at_the_end() { k2box --version; }")
    outside_slurm = (
        "systemd-run --unit=user --uid=2000 apptainer exec --no-home -B /usr,/lib,/lib64"
    )
    as_root(solo, f"mkdir /srv/root && {outside_slurm} /srv/root /usr/bin/sleep 600")
    said = refusal(play(solo, "--tags=runtime", check=False, k2box_state="absent"))
    as_root(solo, "systemctl stop user")
    assert f"Removing the runtime would break job {later.id}, process " in said
    said = refusal(play(solo, "--tags=cli", check=False, k2box_state="absent"))
    assert f"Removing k2box would break job {later.id}." in said
    assert later.end() == "COMPLETED"


def test_removal_restores_the_files_and_the_job_has_survived_it_all(solo, before, job):
    play(solo, k2box_state="absent", **OPTED_IN)
    assert files_of(solo) ^ before == set()
    assert job.end() == "COMPLETED"
    assert solo.run(PROBE).stdout.split() == ["1024", "ours", "20", "10"]
