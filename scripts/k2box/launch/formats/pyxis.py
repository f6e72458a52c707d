"""Lines for a batch script that starts the container through srun's pyxis options."""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path

from k2box.errors import K2boxError
from k2box.launch.formats.variables import by_name
from k2box.launch.host import Host, Workspace
from k2box.launch.launchers import Rendezvous, torchrun_tail
from k2box.launch.plan import make_plan
from k2box.launch.request import Request
from k2box.launch.runtimes.choice import runtime_for_file
from k2box.launch.runtimes.enroot import refuse_unmountable
from k2box.launch.runtimes.identity import cache_folders
from k2box.launch.shell import WAIT_AT_TERM, wrapped

_SCRATCH = Path("/tmp")  # enroot gives each container a new one
_FROM_THE_JOB = {
    "MASTER_ADDR": '$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)',
    "MASTER_PORT": "$((20000 + SLURM_JOB_ID % 12000))",
    "K2BOX_INIT_METHOD": '"tcp://$MASTER_ADDR:$MASTER_PORT"',
}
# These run in the container, once for each task.
_PROLOGUE = 'ulimit -Sn hard; ulimit -Sl hard; export TMPDIR="$K2BOX_SCRATCH"'
_STARTS = {
    "spawn": 'exec "$@"',
    "task": 'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS exec "$@"',
    "torchrun": 'exec torchrun --nnodes="$SLURM_NNODES" --node_rank="$SLURM_NODEID"'
    ' --nproc_per_node={ranks} --master_addr="$MASTER_ADDR" --master_port="$MASTER_PORT" "$@"',
}
_SHAPES = {"spawn": ["--nodes=1", "--ntasks=1"], "task": [], "torchrun": ["--ntasks-per-node=1"]}
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")


def script(request: Request, workspace: Workspace, host: Host) -> str:
    refuse_unmountable(workspace.mounts)
    as_spawned = replace(request, launcher="spawn")
    plan = make_plan(as_spawned, workspace, host, _SCRATCH, Rendezvous("", 0, _SCRATCH))
    plan = by_name(plan, request)
    ranks = str(request.nproc_per_node or request.gpus or "${SLURM_GPUS_ON_NODE:-1}")
    share = "${SLURM_CPUS_PER_TASK:-1}" + f" / {ranks}" * (request.launcher != "task")
    computed = {
        **_FROM_THE_JOB,
        **{name: f"$(({share} > 0 ? {share} : 1))" for name in _THREADS if name in plan.env},
    }
    values = {name: shlex.quote(value) for name, value in plan.env.items() if name != "TMPDIR"}
    given = {*request.env, *request.passed_env}
    values.update({name: text for name, text in computed.items() if name not in given})
    mounts = ",".join(
        f"{each.source}:{each.target}{':ro' * each.read_only}" for each in plan.mounts
    )
    # Set in the container only, since enroot keeps its own cache under XDG_CACHE_HOME.
    caches = cache_folders(_SCRATCH, plan.mounts)
    settings = "".join(f" {name}={path}" for name, path in caches.items() if name not in given)
    start = f"{_PROLOGUE}{settings}; {_STARTS[request.launcher].format(ranks=ranks)}"
    command = torchrun_tail(request.command) if request.launcher == "torchrun" else request.command
    srun = wrapped(
        ["srun --kill-on-bad-exit", *_SHAPES[request.launcher]],
        ['--cpus-per-task="${SLURM_CPUS_PER_TASK:-1}"'],
        ['--container-image="$image"', "--no-container-entrypoint", "--container-readonly"],
        [shlex.quote(f"--container-mounts={mounts}")],
        [shlex.quote(f"--container-workdir={plan.workdir}")],
        [f"--container-env={','.join([*values, *plan.inherited])}"],
        [f"bash -c {shlex.quote(start)} k2box"],
        list(map(shlex.quote, command)),
    )
    exports = (f"export {name}={text}" for name, text in values.items())
    head = ["#SBATCH --no-requeue", f"image={_image(request)}"]
    return "\n".join([*head, *exports, WAIT_AT_TERM + srun, ""])


def _image(request: Request) -> str:
    """A file, since the way to name a digest differs between enroot's versions."""
    runtime = runtime_for_file(replace(request, runtime=None))
    if runtime == "apptainer":
        raise K2boxError("pyxis cannot start a SIF file", "Name the image by its tag.")
    if runtime:
        return shlex.quote(request.image)
    pull = ["k2box", "pull", "--format=sqsh", *["--allow-untested"] * request.allow_untested]
    return f"$({shlex.join([*pull, request.image])}) || exit"
