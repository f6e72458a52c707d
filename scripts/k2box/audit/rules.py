"""From a library's containers to a verdict. docs/audit.md gives the reasons for these rules."""

from __future__ import annotations

import enum
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from k2box.audit.fatbin import Code, Container
from k2box.audit.scan import Found
from k2box.catalog import Capability, Drivers

# The share of an ordinary library's code that must run. torch 1.13 links parts of cuSPARSE and
# cuSOLVER statically, which leaves 93% for its worst card.
REFUSED_BELOW = 2 / 3
WARNED_BELOW = 0.9

_K2 = re.compile(r"_k2\.|libk2(context|fsa|_log|_torch)")
_K2_WITH_KERNELS = re.compile(r"_k2\.|libk2context")  # the others may rightly have none
# These hold rival kernels for each architecture, and pick among them when they run.
# A wheel that bundles one adds a hash to its name.
_NVIDIA = re.compile(
    r"lib(cublas(Lt)?|cudnn\w*|cudss|cufftw?|cufile|curand|cusolver(Mg)?|cusparse(Lt)?"
    r"|cutensor(Mg)?|nccl|npp[a-z]+|nvblas|nvinfer\w*|nvjpeg)([-.][0-9a-f]+)?\.so"
)
_OLDEST_FOR_CUSPARSELT = Capability(8, 0)
_THOR = Capability(10, 1)  # a family of its own, which CUDA 13 renamed to 11.0

# PTX 7.x came with CUDA 11.x, 8.x with 12.x and so on, but for these. CUDA 12.5 and 12.6 both
# write 8.5, and there is no toolkit 12.7.
_CUDA_OF_PTX = {(8, 5): "12.6", (8, 6): "12.8", (8, 7): "12.8", (8, 8): "12.9"}
_PTX_OF_CUDA_10_2 = (6, 5)


class Verdict(enum.Enum):
    """From the mildest to the worst."""

    NO_GPU_CODE = "no-gpu-code"
    OPTIONAL = "optional"  # not native, and training on this card does not call it
    NATIVE = "native"
    PTX = "ptx"
    UNREADABLE = "unreadable"
    CPU_BUILD = "cpu-build"
    CANNOT_RUN = "cannot-run"


@dataclass(frozen=True)
class Library:
    path: str
    verdict: Verdict
    detail: str  # reads on from the library's name: "has no code for sm_90"
    architectures: tuple[str, ...] = ()  # of its machine code: "sm_86", "sm_90a"
    ptx: tuple[str, ...] = ()  # "compute_90"
    driver: str | None = None  # the lowest that compiles the PTX that the card needs
    has_gaps: bool = False  # it passes, but a good part of its code cannot run

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def is_k2(self) -> bool:
        return bool(_K2.match(self.name))


def runs_on(code: Code, gpu: Capability) -> bool:
    if code.suffix == "a":
        return gpu == code.capability
    if code.suffix == "f":
        return gpu.runs_cubin(code.capability) and (gpu == _THOR) == (code.capability == _THOR)
    return gpu >= code.capability if code.is_ptx else gpu.runs_cubin(code.capability)


def judge(found: Found, gpu: Capability, drivers: Drivers) -> Library | None:
    """None for a library that has nothing to do with GPUs."""
    if found.problem:
        return Library(found.path, Verdict.UNREADABLE, found.problem)
    name = os.path.basename(found.path)
    kernels = [container for container in found.containers if container.weight]
    if not kernels and _K2_WITH_KERNELS.match(name):
        return Library(found.path, Verdict.CPU_BUILD, "holds no GPU code: this k2 is a CPU build")
    if not kernels:
        detail = "shows only empty stubs; any kernels are in a form that cannot be audited"
        return Library(found.path, Verdict.NO_GPU_CODE, detail) if found.containers else None

    library = _judge_kernels(found.path, kernels, gpu, drivers)
    if library.verdict is not Verdict.NATIVE and (excuse := _why_optional(name, gpu)):
        detail = f"has no machine code for {gpu.sm}, but {excuse}"
        return replace(library, verdict=Verdict.OPTIONAL, detail=detail)
    return library


def _judge_kernels(
    path: str, containers: Sequence[Container], gpu: Capability, drivers: Drivers
) -> Library:
    codes = {code for container in containers for code in container.codes}
    architectures = _names(code for code in codes if not code.is_ptx)
    ptx = _names(code for code in codes if code.is_ptx)
    library = Library(path, Verdict.NATIVE, f"has machine code for {gpu.sm}", architectures, ptx)

    loaded = [_loaded(container, gpu) for container in containers]
    running = [code for code in loaded if code]
    if not running:
        return replace(library, verdict=Verdict.CANNOT_RUN, detail=_holds_only(architectures, ptx))

    compiled = [code for code in running if code.is_ptx]
    if _NVIDIA.match(library.name):
        if len(compiled) < len(running):
            return library
    else:
        weights = [container.weight for container in containers]
        share = sum(weight for weight, code in zip(weights, loaded) if code) / sum(weights)
        # k2 never picks a kernel by the card, so any one that is missing will be called.
        is_refused = len(running) < len(loaded) if library.is_k2 else share < REFUSED_BELOW
        if is_refused or share < WARNED_BELOW:
            rest = _names(
                code for each, fit in zip(containers, loaded) if not fit for code in each.codes
            )
            detail = (
                f"runs on {gpu.sm} in only {_percent(share)} of its GPU code; "
                f"the rest is for {' '.join(rest)}"
            )
            if is_refused:
                return replace(library, verdict=Verdict.CANNOT_RUN, detail=detail)
            library = replace(library, detail=detail, has_gaps=True)
    return _by_ptx(library, compiled, gpu, drivers) if compiled else library


def _loaded(container: Container, gpu: Capability) -> Code | None:
    """The entry that the driver would take: a cubin before PTX, and the newest that fits."""
    fitting = (code for code in container.codes if runs_on(code, gpu))
    return max(fitting, key=lambda code: (not code.is_ptx, *code[1:]), default=None)


def _by_ptx(library: Library, ptx: Sequence[Code], gpu: Capability, drivers: Drivers) -> Library:
    cuda = _cuda_of_ptx(max(code.version for code in ptx))
    driver = drivers.for_ptx(cuda)
    needs = f"driver {driver} or newer (CUDA {cuda})" if driver else f"a driver for CUDA {cuda}"
    detail = f"runs on {gpu.sm} by PTX only, which needs {needs}"
    if library.has_gaps:
        detail = f"{library.detail}. It {detail}"
    return replace(library, verdict=Verdict.PTX, detail=detail, driver=driver)


def _cuda_of_ptx(version: tuple[int, int]) -> str:
    if version <= _PTX_OF_CUDA_10_2:
        return "10.2"
    return _CUDA_OF_PTX.get(version, f"{version[0] + 4}.{version[1]}")


def _why_optional(name: str, gpu: Capability) -> str | None:
    """torch brings these two to every card."""
    if name.startswith("libcusparseLt") and gpu < _OLDEST_FOR_CUSPARSELT:
        return f"it serves the sparse tensor cores of {_OLDEST_FOR_CUSPARSELT.sm} and newer only"
    if name.startswith("libcufile"):
        return "only GPUDirect Storage calls it"
    return None


def _holds_only(architectures: Sequence[str], ptx: Sequence[str]) -> str:
    if not architectures:
        return f"holds PTX for {' '.join(ptx)} only, and no machine code"
    of_ptx = f"PTX for {' '.join(ptx)} only" if ptx else "no PTX"
    return f"holds {' '.join(architectures)} only, and {of_ptx}"


def _names(codes: Iterable[Code]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(code) for code in sorted(set(codes))))


def _percent(share: float) -> str:
    return f"{min(share, 0.99):.0%}" if share >= 0.01 else "a fraction of 1%"
