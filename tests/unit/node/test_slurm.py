import pytest

from k2box.node.slurm import Step, current_step, first_host, signals_every_process


def slurm(**values):
    return {f"SLURM_{name.upper()}": str(value) for name, value in values.items()}


@pytest.mark.parametrize(
    ("hostlist", "host"),
    [
        ("node1", "node1"),
        ("gpu[007-009,12],big1", "gpu007"),
        ("big1,gpu[1-2]", "big1"),
        ("rack[2,4]-n[08-15].example.org", "rack2-n08.example.org"),
    ],
)
def test_first_host(hostlist, host):
    assert first_host(hostlist) == host


def test_outside_slurm_there_is_no_step():
    assert current_step({"SLURM_CONF": "/etc/slurm/slurm.conf"}) is None


@pytest.mark.parametrize("step", [{}, {"step_id": 4294967290}])
def test_a_batch_or_interactive_shell_is_one_task_whatever_the_job_holds(step):
    environ = slurm(job_id=7, job_num_nodes=2, ntasks=8, procid=0, cpus_on_node=16, **step)
    assert current_step(environ) == Step("7", job_nodes=2, cpus=16)


def test_a_task_of_an_uneven_step():
    environ = slurm(
        job_id=7, step_id=1, restart_count=2, job_num_nodes=4, step_num_nodes=3, nodeid=2,
        step_num_tasks=11, step_tasks_per_node="4(x2),3", procid=9, localid=1,
        step_nodelist="n[2-4]", job_nodelist="n[1-4]", cpus_on_node=12,
    )  # fmt: skip
    assert current_step(environ) == Step(
        "7", "1", restarts=2, job_nodes=4, nodes=3, node_rank=2, tasks=11, rank=9,
        local_tasks=3, local_rank=1, first_host="n2", cpus=4,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0", False),
        ("6:freezer:/slurm/uid_1/job_7/step_batch\n0::/system.slice/slurmd.service", False),
        ("6:freezer:/\n3:cpuset:/slurm/uid_1/job_7/step_0\n0::/system.slice/slurmd.service", True),
    ],
)
def test_whether_slurm_signals_every_process(tmp_path, monkeypatch, groups, expected):
    monkeypatch.setenv("SLURMD_NODENAME", "gpu07")
    (tmp_path / "cgroup").write_text(groups)
    assert signals_every_process(tmp_path) == expected
