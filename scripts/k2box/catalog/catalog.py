"""Which GPUs and stacks exist, and which go together."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from k2box import paths
from k2box.catalog.drivers import Drivers, version_key
from k2box.catalog.gpus import Gpu, name_words, read_gpu
from k2box.catalog.stacks import Stack, read_stack
from k2box.errors import K2boxError
from k2box.table import Table

FORMAT = 1
STACKS_FORMAT = 2  # adds backports
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Catalog:
    gpus: Mapping[str, Gpu]
    stacks: Mapping[str, Stack]
    defaults: tuple[str, ...]
    drivers: Drivers

    def find_gpu(self, text: str) -> Gpu | None:
        """The card that `a40`, `NVIDIA A40` or `RTX 3090` names."""
        if len(text) > _LONGEST_NAME:
            return None
        matches = (gpu for gpu in self.gpus.values() if gpu.words_matched(text))
        best = max(matches, key=lambda gpu: gpu.words_matched(text), default=None)
        return self.gpus.get(text.strip().lower(), best)

    def gpu(self, text: str) -> Gpu:
        if gpu := self.find_gpu(text):
            return gpu
        text = text[:_LONGEST_NAME]
        nearest = difflib.get_close_matches("".join(name_words(text)), self.gpus, n=3, cutoff=0)
        raise K2boxError(
            f"unknown GPU {text!r}",
            f"The nearest names are: {', '.join(nearest)}.",
            "List them all with `k2box gpus`, or add the card to images/gpus.toml.",
        )

    def stack(self, name: str) -> Stack:
        if stack := self.stacks.get(name.strip().lower()):
            return stack
        raise K2boxError(f"unknown stack {name!r}", f"Choose one of: {', '.join(self.stacks)}.")

    def stacks_for(self, gpu: Gpu) -> list[Stack]:
        return [stack for stack in self.stacks.values() if not stack.obstacle(gpu.capability)]

    def stack_for(self, gpu: Gpu, name: str | None = None) -> Stack:
        """The named stack, or the card's default. A pair that cannot work is refused."""
        working = [stack.name for stack in self.stacks_for(gpu)]
        card = f"the {gpu.title} ({gpu.capability.sm})"
        if not working:
            raise K2boxError(f"no stack runs on {card}", "Add one to images/stacks.toml.")
        default = next(each for each in (*self.defaults, *working) if each in working)
        stack = self.stack(name or default)
        if obstacle := stack.obstacle(gpu.capability):
            raise K2boxError(
                f"stack {stack.name} cannot work on {card}",
                f"The reason: {obstacle}.",
                f"Stacks that work on it: {', '.join(working)}.",
                f"Build the default one: make image GPU={gpu.name} STACK={default}",
            )
        return stack

    def min_driver(self, gpu: Gpu, stack: Stack) -> str:
        for_stack = self.drivers.for_cubins(stack.cuda)
        if for_stack is None:
            raise K2boxError(
                f"no driver is known for CUDA {stack.cuda}", "Add it to images/drivers.toml."
            )
        return max(for_stack, gpu.min_driver, key=version_key)


def load_catalog(project: Path | None = None) -> Catalog:
    images = (project or paths.project_dir()) / "images"
    gpus = Table.read(images / "gpus.toml", FORMAT)
    gpus.allow_only("format", "gpu")
    stacks = Table.read(images / "stacks.toml", STACKS_FORMAT)
    stacks.allow_only("format", "defaults", "stack")
    drivers = Table.read(images / "drivers.toml", FORMAT)
    catalog = Catalog(
        gpus={name: read_gpu(name, table) for name, table in _named(gpus.table("gpu")).items()},
        stacks={
            name: read_stack(name, table) for name, table in _named(stacks.table("stack")).items()
        },
        defaults=tuple(name.lower() for name in stacks.strings("defaults", ())),
        drivers=Drivers(drivers.string_map("cubin"), drivers.string_map("ptx")),
    )
    for name in catalog.defaults:
        if name not in catalog.stacks:
            raise stacks.error("defaults", f"names {name!r}, which is not a stack in that file")
    return catalog


def _named(section: Table) -> dict[str, Table]:
    """Entries by lower-case name. Names end up in image tags, which allow few characters."""
    entries: dict[str, Table] = {}
    for name, table in section.tables().items():
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,30}", name, re.ASCII):
            raise section.error(name, "cannot be part of a tag", "Use letters, digits, . _ and -.")
        if name.lower() in entries:
            raise section.error(name, "is listed twice", "Remove one of the two.")
        entries[name.lower()] = table
    return entries
