"""How fast `k2box explain` streams a log, and in how much memory."""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

from bench.figure import Figure

MEGABYTE = 10**6
_SAMPLE_BYTES = 4 * MEGABYTE
_ENDING = b"RuntimeError: received 0 items of ancdata\n"
# For transcripts. Python's help text is always at hand, and shares many words with the rules.
_WORDS = [word for text in topics.values() for word in text.split() if word.isalpha()]

Line = Callable[[random.Random], str]


def _training(r: random.Random) -> str:
    return (
        f"2026-01-05 09:{r.randrange(60):02}:{r.randrange(60):02},{r.randrange(999):03} INFO "
        f"[train.py:1031] ({r.randrange(4)}/4) Epoch 3, batch {r.randrange(90000)}, "
        f"loss[loss={r.random():.4f}, pruned_loss={r.random():.4f}, over 19023.00 frames. ], "
        f"batch size: {r.randrange(90)}, lr: 2.1e-02, grad_scale: 16.0\n"
    )


def _nccl(r: random.Random) -> str:
    event = r.choice(
        [
            f"Channel {r.randrange(16):02}/0 : 0[0] -> 1[1] via P2P/IPC",
            f"AllReduce: opCount {r.getrandbits(16):x} sendbuff {r.getrandbits(47):#x} count 1024",
            "NET/Plugin: Plugin load returned 2 : libnccl-net.so: cannot open shared object file",
            f"comm {r.getrandbits(47):#x} rank 0 nranks 2 cudaDev 0 - Init COMPLETE",
        ]
    )
    return f"node01:{r.randrange(9999)}:{r.randrange(9999)} [{r.randrange(8)}] NCCL INFO {event}\n"


def _progress_bar(r: random.Random) -> str:
    done = r.randrange(100)
    bar = "\N{FULL BLOCK}" * (done // 5)
    return f"\r\x1b[2K\x1b[32mEpoch 3\x1b[0m: {done}%|\x1b[35m{bar:20}\x1b[0m| {r.random():.2f}it/s"


def _transcript(r: random.Random) -> str:
    words = " ".join(r.choices(_WORDS, k=16))
    return f"{r.randrange(9999)}-{r.randrange(999999)}-{r.randrange(99):04}:\thyp={words}\n"


def _mixed(r: random.Random) -> str:
    return r.choice([_training, _nccl, _progress_bar, _transcript])(r)


def _one_line(r: random.Random) -> str:
    return _mixed(r).replace("\n", " ").replace("\r", " ")


def _write_log(path: Path, line: Line, size: int) -> None:
    r = random.Random(0)
    sample = bytearray()
    while len(sample) < _SAMPLE_BYTES:
        sample += line(r).encode()
    with path.open("wb") as log:
        for _ in range(size // _SAMPLE_BYTES):
            log.write(sample)
        log.write(_ENDING)


# A child's peak memory starts at its parent's, so the child reads its own, which exec resets.
_EXPLAIN_AND_REPORT_PEAK = """
import sys
from k2box.cli import main
main(["explain", "--json", sys.argv[1]])
own = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
print(own, file=sys.stderr)
"""


def _figure(name: str, path: Path) -> Figure:
    command = [sys.executable, "-c", _EXPLAIN_AND_REPORT_PEAK, os.fspath(path)]
    start = time.perf_counter()
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    speed = path.stat().st_size / MEGABYTE / (time.perf_counter() - start)
    peak = int(result.stderr.split()[-1]) * 1024 / MEGABYTE
    right = [finding["id"] for finding in json.loads(result.stdout)["findings"]] == ["open-files"]
    return Figure(
        f"`k2box explain`, {name}",
        f"{speed:.0f} MB/s in {peak:.0f} MB" + ("" if right else ", with the wrong finding"),
        "50 MB/s or more, under 100 MB",
        met=right and speed >= 50 and peak < 100,
    )


LOGS: dict[str, Line] = {
    "1 GB of mixed lines": _mixed,
    "a single line of 1 GB": _one_line,
    "1 GB of NCCL INFO lines": _nccl,
    "1 GB of coloured progress bars": _progress_bar,
    "1 GB of transcripts": _transcript,
}


def measure() -> list[Figure]:
    figures = []
    with tempfile.TemporaryDirectory(prefix="k2box-bench-") as folder:
        path = Path(folder) / "job.log"
        for name, line in LOGS.items():
            _write_log(path, line, 1000 * MEGABYTE)
            figures.append(_figure(name, path))
    return figures
