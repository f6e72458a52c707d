"""The audit's speed beside cuobjdump, and its memory, on torch's locked wheel."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bench.figure import Figure, seconds_of
from k2box import paths
from k2box.catalog import load_catalog
from k2box.console import human_size
from k2box.fetch import fetch, path_of
from k2box.lock.wanted import load_current_lock
from k2box.tools.install import ensure_tool

STACK = "torch1.13"
LIBRARIES = ("libtorch_cuda_cu.so", "libtorch_cuda_cpp.so", "libtorch_cuda_linalg.so")
LEAST_SPEEDUP = 10
MOST_MEMORY = 64_000_000

# The child reports its own peak: the one from wait4 would start at the size of this process.
_AUDIT_AND_PRINT_PEAK = """
import sys
from k2box.cli import main
status = main(["audit", "--gpu=a40", *sys.argv[1:]])
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")))
sys.exit(status)
"""


def measure() -> list[Figure]:
    torch = load_current_lock(paths.project_dir())["wheels", STACK].named("torch")
    fetch([torch], load_catalog().stack(STACK).python)
    wheel = path_of(torch)
    with tempfile.TemporaryDirectory(prefix="k2box-bench-") as folder:
        with zipfile.ZipFile(wheel) as archive:
            libraries = [Path(archive.extract(f"torch/lib/{name}", folder)) for name in LIBRARIES]
        return [
            _speed(libraries),
            _memory(f"{_size_of(libraries)} of libraries", libraries),
            _memory(f"torch's wheel of {_size_of([wheel])}", [wheel]),
        ]


def _speed(libraries: list[Path]) -> Figure:
    """Both sides are whole commands, on files in the page cache. cuobjdump only lists, too."""
    cuobjdump = str(ensure_tool("cuobjdump") / "bin/cuobjdump")
    theirs = sum(seconds_of([cuobjdump, "--list-elf", str(path)], runs=3) for path in libraries)
    audit = [sys.executable, "-m", "k2box", "audit", "--gpu=a40", *map(str, libraries)]
    ours = seconds_of(audit, runs=5)
    return Figure(
        "audit of torch 1.13's CUDA libraries, against cuobjdump",
        f"{theirs / ours:.0f} times faster ({ours:.2f} s against {theirs:.1f} s)",
        f"at least {LEAST_SPEEDUP} times",
        theirs / ours >= LEAST_SPEEDUP,
    )


def _memory(what: str, files: list[Path]) -> Figure:
    output = subprocess.check_output([sys.executable, "-c", _AUDIT_AND_PRINT_PEAK, *files])
    peak = int(output.split()[-2]) * 1024
    return Figure(
        f"audit's peak memory on {what}",
        human_size(peak),
        f"under {human_size(MOST_MEMORY)}",
        peak < MOST_MEMORY,
    )


def _size_of(files: list[Path]) -> str:
    return human_size(sum(path.stat().st_size for path in files))
