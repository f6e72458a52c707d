"""`k2box run`: read the host's facts, plan, and supervise the command."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from k2box.console import warn
from k2box.launch import preflight, rendezvous, scratch
from k2box.launch.host import read_host, read_workspace
from k2box.launch.launchers import Rendezvous, refuse_mismatch, with_interpreter
from k2box.launch.plan import make_plan
from k2box.launch.rendezvous import Agreement
from k2box.launch.request import Request, with_passed_values
from k2box.launch.runtimes.choice import Runtime, choose_runtime
from k2box.launch.supervise import Invocation, end_run, if_killed, supervise
from k2box.node.limits import raise_limits
from k2box.node.slurm import Step, current_step
from k2box.settings import Settings, load_settings


def run(request: Request) -> int:
    request = with_passed_values(request, os.environ)
    request = replace(request, command=with_interpreter(request.command))
    settings, step = load_settings(), current_step(os.environ)
    refuse_mismatch(request, step.nodes if step else 1, step.local_tasks if step else 1)
    runtime = choose_runtime(request, settings, in_job=step is not None)
    if request.shm_bytes and not runtime.is_engine:
        warn(f"--shm-size does nothing under {runtime.name}, which uses the host's /dev/shm")
    first_node = step.first_host if step and step.nodes > 1 else rendezvous.LOOPBACK
    address = request.env.get("MASTER_ADDR") or first_node
    with rendezvous.reserved_port() as port:
        own = Agreement(os.urandom(6).hex(), int(request.env.get("MASTER_PORT") or port))
        agreed = _agree(request, settings, runtime, step, address, own)
        return _start(request, settings, runtime, address, agreed, run_id=own.name)


def _agree(
    request: Request,
    settings: Settings,
    runtime: Runtime,
    step: Step | None,
    address: str,
    own: Agreement,
) -> Agreement:
    if not step or step.tasks == 1:
        return own
    agreed = rendezvous.agree(
        step,
        address if step.nodes > 1 else rendezvous.LOOPBACK,
        lambda: own._replace(digest=runtime.current_digest(request, settings)),
    )
    if request.launcher != "spawn":
        return agreed
    return own._replace(digest=agreed.digest)


def _start(
    request: Request,
    settings: Settings,
    runtime: Runtime,
    address: str,
    agreed: Agreement,
    run_id: str,
) -> int:
    workspace = read_workspace(request, settings)
    image = runtime.fetch(request, settings, agreed.digest)
    host = read_host(request, image.manifest, renumbered=runtime.is_engine)
    root = scratch.choose_root(host.environ, settings.scratch)
    quiet = bool(host.step and host.step.local_rank)
    if request.preflight:
        files = preflight.check_workspace(
            request,
            workspace,
            image.manifest,
            runtime.own_mounts(),
            own_shm=runtime.is_engine,
            tasks=host.step.tasks if host.step else 1,
        )
        node = preflight.check_node(request, host, image.manifest, root, runtime.is_engine)
        preflight.enforce([*node, *files], quiet)
    folder = scratch.scratch_path(root.path, agreed.name)
    endpoint = Rendezvous(address, agreed.port, folder / "init")
    plan = make_plan(request, workspace, host, folder, endpoint)
    raise_limits()

    def helper(command: Sequence[str]) -> Invocation:
        return runtime.invocation(image, replace(plan, command=(*command,), attached=False), run_id)

    with scratch.scratch_folder(folder):
        job = runtime.invocation(image, plan, run_id)

        def clean_up() -> None:
            end_run(job, run_id)
            scratch.remove_if_unused(folder)

        with if_killed(clean_up):
            if request.preflight and host.gpus and image.manifest:
                from k2box.launch.gpu_checks import check_gpus_once

                preflight.enforce(check_gpus_once(image.config_digest, host, folder, helper), quiet)
            return supervise(job, run_id, request.warning_signal)
