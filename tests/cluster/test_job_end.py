"""What a handler of TERM can still do after `scancel`, however Slurm tracks the job."""

import pytest
from tests.cluster.helpers import eventually

# It calls programs that it has not read from the image before. TERM may reach `sleep` first,
# and without the loop the shell would then end before its own TERM came.
SAVES = (
    "trap 'sleep 1; stat --format=saved /version; exit 0' TERM; echo ready;"
    " while :; do sleep 600 & wait; done"
)


@pytest.fixture(params=["linuxproc", pytest.param("cgroup", marks=pytest.mark.slow)])
def tracking(request, lab):
    """Without a cgroup, TERM reaches every process. With one, srun dies with the batch script."""
    if request.param == "cgroup":
        lab.play("--tags=slurm_cluster", slurm_cluster_cgroups=True)
    yield
    if request.param == "cgroup":
        lab.play("--tags=slurm_cluster")


def test_the_handler_saves_and_the_log_says_so(lab, tracking, folder, push_tiny):
    job = folder.submit(push_tiny(lab), "", "sh", "-c", SAVES)
    job.await_line("^ready$")
    lab.run(f"scancel {job.id}")
    assert job.await_end() == "CANCELLED"
    eventually(lambda: "\nsaved\n" in job.log, "the log has the handler's line", seconds=20)


def test_a_job_gets_the_gpus_that_slurm_gave_it_or_stops(lab, folder, push_tiny):
    tag = push_tiny(lab)
    srun = "srun --nodelist=node2 --gpus-per-node=2"
    hidden = folder.run(f"{srun} k2box run {tag} -- env", check=False)
    assert hidden.returncode == 1 and "the driver on node2 does not show" in hidden.stderr
    folder.show_gpus()
    run = f"k2box run --no-preflight --launcher task {tag} -- env"
    lines = folder.run(f"{srun} --ntasks=2 {run}").stdout.splitlines()
    assert {"K2BOX_GPU=0", "K2BOX_GPU=1"} <= set(lines)
    taken = folder.run(f"{srun} env CUDA_VISIBLE_DEVICES=2,3 {run}", check=False)
    assert taken.returncode == 2 and "was not given: 2,3" in taken.stderr
