"""Which GPUs a command gets. In a Slurm job, never one outside the allocation."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from k2box.console import warn
from k2box.errors import K2boxError
from k2box.launch.request import Request
from k2box.node.gpus import LocalGpu, visible_gpus
from k2box.node.slurm import Step

CUDA, NVIDIA = "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"


class JobGpus(NamedTuple):
    gpus: tuple[LocalGpu, ...]
    missing: tuple[str, ...] = ()  # given to the job, and not shown by the driver


def choose_gpus(
    request: Request, shown: Sequence[LocalGpu], environ: Mapping[str, str], step: Step | None
) -> JobGpus:
    """`environ` is k2box's own, without the values of --env."""
    allocated = _allocation(request, shown, environ, step) if step else None
    everything = [str(gpu.index) for gpu in shown]
    choice = request.env.get(CUDA, environ.get(CUDA))
    names = _entries(choice) if choice is not None else allocated
    if names is None:
        names = everything
    if allocated is not None:
        _refuse_others(CUDA, names, allocated, shown)
        if shown and not allocated and step and not step.rank and request.gpus is None:
            warn("this job asked Slurm for no GPU, so it gets none; add --gpus-per-node")
    if (limit := request.env.get(NVIDIA, "all")) != "all":
        if allocated is not None:
            _refuse_others(NVIDIA, _entries(limit), allocated, shown)
        kept = _find(_entries(limit), shown)
        names = [name for name in names if set(_find([name], shown)) <= set(kept) and kept]
    names = names[: request.gpus]
    gpus = _find(names, shown)
    if request.gpus is not None and request.gpus > len(gpus):
        raise K2boxError(
            f"--gpus asks for {request.gpus}, "
            f"and only {len(gpus)} can be used on {os.uname().nodename}",
            "Ask for fewer. Under Slurm, get more with srun's --gpus-per-node.",
        )
    missing = (name for name in names if step and not _find([name], shown))
    return JobGpus(tuple(gpus), tuple(missing))


def _allocation(
    request: Request, shown: Sequence[LocalGpu], environ: Mapping[str, str], step: Step
) -> list[str]:
    """The job's cards on this node, as CUDA names them.

    Slurm's CUDA_VISIBLE_DEVICES is no proof, since scripts overwrite it. Its other variables
    hold the node's own numbers, and where it confines devices, the driver counts anew from 0.
    """
    ids = _entries(environ.get("SLURM_STEP_GPUS" if step.step_id else "SLURM_JOB_GPUS", ""))
    given = _entries(environ.get(CUDA, ""))
    if not ids:
        # In salloc's shell, Slurm has set none of these.
        return [] if "SLURMD_NODENAME" in environ or CUDA in request.passed_env else given
    if given and all(name.startswith("MIG-") for name in given):
        return given
    return ids if len(shown) > len(ids) or given == ids else [*map(str, range(len(ids)))]


def _refuse_others(
    variable: str, names: Sequence[str], allocated: Sequence[str], shown: Sequence[LocalGpu]
) -> None:
    ours = {gpu for name in allocated for gpu in _find([name], shown)}
    others = [n for n in names if n not in allocated and not ours & set(_find([n], shown))]
    if others:
        raise K2boxError(
            f"{variable} names GPUs that this job was not given: {','.join(others)}",
            f"On {os.uname().nodename} it has {','.join(allocated) or 'none'}, "
            "and the rest may be in use by other jobs.",
            f"Leave {variable} out. To get more, ask Slurm with --gpus-per-node.",
        )


def _entries(text: str) -> list[str]:
    """CUDA stops at the first entry that is no card, such as -1 or Slurm's NoDevFiles."""
    entries = (entry.strip() for entry in text.split(","))
    return list(dict.fromkeys(itertools.takewhile(re.compile(r"\d|GPU-|MIG-").match, entries)))


def _find(names: Sequence[str], shown: Sequence[LocalGpu]) -> list[LocalGpu]:
    return visible_gpus(shown, {CUDA: ",".join(names)})
