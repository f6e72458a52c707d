"""The devices that a workload runs on, and its scratch folder."""

from __future__ import annotations

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch

from k2box.checks.child import call
from k2box.checks.request import Request
from k2box.checks.result import FAIL, Verdict, expect


@dataclass(frozen=True)
class Place:
    gpus: tuple[str, ...]  # their names; empty for the CPU

    @property
    def world_size(self) -> int:
        """Every GPU takes part, since a hang may lie between any two."""
        return max(2, len(self.gpus))

    @property
    def backend(self) -> str:
        """NCCL refuses two ranks on one GPU, so a single GPU is shared over gloo."""
        return "nccl" if len(self.gpus) > 1 else "gloo"

    def device(self, rank: int = 0) -> torch.device:
        return torch.device("cuda", rank % len(self.gpus)) if self.gpus else torch.device("cpu")

    @property
    def devices(self) -> tuple[torch.device, ...]:
        return tuple(map(self.device, range(self.world_size)))

    @property
    def where(self) -> str:
        return f"on {self.gpus[0]}" if self.gpus else "on the CPU, not run on a GPU"

    @property
    def where_ranks(self) -> str:
        if len(self.gpus) == 1:
            return f"2 gloo ranks sharing one {self.gpus[0]}, so NCCL between GPUs was not run"
        return f"{self.world_size} {self.backend} ranks {self.where}"


def find_place(request: Request) -> Place:
    if request.device == "cpu":
        return Place(())
    # Asked in a child, because a process that has touched CUDA cannot fork ranks.
    gpus = tuple(call(_gpu_names, seconds=60))
    expect(
        gpus or request.device == "auto",
        "--device cuda was asked for, and torch sees no GPU",
        "Find out why with `k2box doctor`, or use --device cpu.",
    )
    return Place(gpus)


def new_folder() -> Path:
    """A private folder on scratch. The runner removes it."""
    try:
        return Path(tempfile.mkdtemp(dir=os.environ.get("K2BOX_SCRATCH") or None))
    except OSError as error:
        raise Verdict(
            FAIL, f"there is nowhere to write: {error}", "export K2BOX_SCRATCH=<a writable folder>"
        ) from None


def _gpu_names() -> list[str]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [torch.cuda.get_device_name(index) for index in range(count)]
