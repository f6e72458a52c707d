"""Stacks: sets of torch, k2 and lhotse that work together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from k2box.catalog.gpus import Capability, read_capability
from k2box.table import Table


@dataclass(frozen=True)
class Backport:
    """New text for some lines of a package's Python file, whose makers have since fixed it."""

    reason: str
    package: str
    version: str
    file: str  # below site-packages
    sha256: str  # of the file as its package has it
    lines: tuple[int, int]  # the first and the last that are replaced
    text: str


@dataclass(frozen=True)
class Stack:
    name: str
    python: str
    cuda: str
    architectures: tuple[Capability, ...]  # the machine code that both torch and k2 carry
    packages: tuple[str, ...]
    k2_file: str  # the wheel's name on the Python index, or else
    k2_url: str  # the address of k2's own wheel
    nvcc: bool  # conda-forge has the nvcc of this CUDA release
    broken_on: Mapping[Capability, str]
    nccl: Mapping[str, str]
    backports: Mapping[str, Backport]

    def obstacle(self, capability: Capability) -> str | None:
        """Why this stack cannot work on such a card; None if it can."""
        if not any(capability.runs_cubin(built_for) for built_for in self.architectures):
            carried = " ".join(architecture.sm for architecture in self.architectures)
            return f"its CUDA {self.cuda} libraries have code for {carried} only"
        return self.broken_on.get(capability)


def read_stack(name: str, table: Table) -> Stack:
    table.allow_only(
        "python",
        "cuda",
        "architectures",
        "packages",
        "k2",
        "nvcc",
        "broken_on",
        "nccl",
        "backports",
    )
    k2 = table.table("k2")
    k2.allow_only("file", "url")
    if len(k2.values) != 1:
        raise table.error("k2", "needs exactly one of `file` and `url`")
    return Stack(
        name=name,
        python=table.text("python", r"3\.\d+", '"3.12"'),
        cuda=table.text("cuda", r"\d+\.\d+", '"12.8"'),
        architectures=tuple(
            read_capability(table, "architectures", text) for text in table.strings("architectures")
        ),
        packages=table.strings("packages"),
        k2_file=k2.text("file", r"k2-[\w.+-]+\.whl", "k2-1.23.4-py3.10-none-any.whl", ""),
        k2_url=k2.text("url", r"https?://\S+/k2-[\w.+%-]+\.whl", "https://host/k2-....whl", ""),
        nvcc=table.get("nvcc", bool, False),
        broken_on={
            read_capability(table, "broken_on", text): reason
            for text, reason in table.string_map("broken_on").items()
        },
        nccl=table.string_map("nccl"),
        backports={
            title: _read_backport(entry)
            for title, entry in table.table("backports", optional=True).tables().items()
        },
    )


def _read_backport(table: Table) -> Backport:
    table.allow_only("reason", "package", "file", "sha256", "lines", "text")
    package, version = table.text("package", r"[a-z0-9-]+==[\w.+]+", '"k2==1.23.4"').split("==")
    lines = table.get("lines", list)
    if [type(line) for line in lines] != [int, int] or not 0 < lines[0] <= lines[1]:
        raise table.error("lines", "must be the first and the last line", "Write it like [10, 12].")
    return Backport(
        reason=table.get("reason", str),
        package=package,
        version=version,
        file=table.text("file", r"(\w+/)*\w+\.py", '"k2/fsa.py"'),
        sha256=table.text("sha256", r"[0-9a-f]{64}", "64 hexadecimal digits"),
        lines=(lines[0], lines[1]),
        text=table.get("text", str),
    )
