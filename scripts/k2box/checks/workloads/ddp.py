"""Ranks with different data must end with equal gradients, those of a single process."""

from __future__ import annotations

import copy
import functools
import time
from collections.abc import Mapping
from dataclasses import replace

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from k2box.checks import ladder
from k2box.checks.nccl import p2p_limit
from k2box.checks.pcie import judge_pcie
from k2box.checks.request import Request
from k2box.checks.result import PASS, WARN, Result, expect
from k2box.checks.workloads.place import find_place
from k2box.checks.workloads.ranks import Group, Hang, file_method, tcp_method
from k2box.node.nccl import settings_in_force

_TOLERANCE = 1e-9
_ROUNDS = 4


def check(request: Request) -> Result:
    place = find_place(request)
    group = Group(place.backend, place.devices, request.hang_seconds)
    limit = p2p_limit(settings_in_force())
    retry = functools.partial(attempt, group)
    try:
        bandwidth = retry({})
    except Hang as hang:
        result = ladder.find_cure(str(hang), retry, limit)
        caveat = "" if place.backend == "nccl" else " (gloo itself reads no NCCL setting)"
        return replace(result, detail=f"{result.detail}\n{place.where_ranks}{caveat}")
    error = max(group.run(compare_gradients, tcp_method()))
    if len(place.gpus) == 1:
        Group("nccl", place.devices[:1], request.hang_seconds).run(lambda *_: None, file_method())
    detail = (
        f"gradients are equal on all ranks and within {error:.0e} of a single process, over "
        f"file:// and TCP, and all-reduce runs at {ladder.speed(bandwidth)}; {place.where_ranks}"
    )
    if place.backend != "nccl" or limit not in ("NVL", "off") or not request.p2p_trial:
        return Result(PASS, detail)
    if (pcie := judge_pcie()).status == WARN:  # do not provoke a hang that is already predicted
        return Result(PASS, f"{detail}\nkeep the cautious setting: {pcie.detail}")
    finding, fix = ladder.try_lifting(retry, limit, bandwidth)
    return Result(PASS, f"{detail}\n{finding}", fix)


def attempt(group: Group, settings: Mapping[str, str]) -> float:
    """The slowest rank's bandwidth, once the gradients have come out right."""

    def work(rank: int, device: torch.device) -> float:
        compare_gradients(rank, device)
        return _bus_bandwidth(device)

    return float(min(replace(group, environment=settings).run(work, file_method())))


def _bus_bandwidth(device: torch.device) -> float:
    """Bytes a second over each link, as nccl-tests counts them."""
    world_size = dist.get_world_size()
    size = (128 if device.type == "cuda" else 8) << 20
    values = torch.ones(size // 4, device=device)
    dist.all_reduce(values)
    values[0].item()  # waits for the GPU
    start = time.perf_counter()
    for _ in range(_ROUNDS):
        dist.all_reduce(values)
    values[0].item()
    seconds = (time.perf_counter() - start) / _ROUNDS
    # Broken peer-to-peer can also lose data without hanging.
    expect((values == world_size ** (_ROUNDS + 1)).all(), "a large all-reduce gave a wrong sum")
    return float(size * 2 * (world_size - 1) / world_size / seconds)


def compare_gradients(rank: int, device: torch.device) -> float:
    world_size = dist.get_world_size()
    torch.manual_seed(rank)  # DDP must replace these weights with rank 0's
    layers = torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 4)
    model = DistributedDataParallel(torch.nn.Sequential(*layers).to(device, torch.float64))
    torch.manual_seed(0)
    shards = torch.randn(world_size, 8, 16).to(device, torch.float64)

    alone = _gradient(copy.deepcopy(model.module), shards[rank])
    whole = _gradient(copy.deepcopy(model.module), shards.flatten(end_dim=1))
    shared = _gradient(model, shards[rank])
    expect((alone - whole).abs().max() > 1e-3, "the ranks' data does not differ")
    expect(same_on_all_ranks(shared), "the ranks' gradients differ after the all-reduce")
    error = float((shared - whole).abs().max())
    expect(error < _TOLERANCE, f"DDP's gradient differs from a single process's by {error:.1e}")
    return error


def same_on_all_ranks(values: torch.Tensor) -> bool:
    """Every rank gets the same answer."""
    least, most = values.detach().clone(), values.detach().clone()
    dist.all_reduce(least, dist.ReduceOp.MIN)
    dist.all_reduce(most, dist.ReduceOp.MAX)
    return bool(torch.equal(least, most))


def _gradient(model: torch.nn.Module, batch: torch.Tensor) -> torch.Tensor:
    model(batch).square().mean().backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
