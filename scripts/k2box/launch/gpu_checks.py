"""The checks that need the GPU itself: run once for each image, node and driver."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from k2box import paths
from k2box.checks.result import FAIL, Result
from k2box.console import say
from k2box.errors import K2boxError
from k2box.files import read_text, write_text
from k2box.launch.host import Host
from k2box.launch.scratch import one_task_at_a_time
from k2box.launch.supervise import Invocation

FORMAT = 1
_ONE_GPU = ("gpu", "gpu-code", "swoosh", "gpu-kernels")


def check_gpus_once(
    config_digest: str, host: Host, scratch: Path, start: Callable[[Sequence[str]], Invocation]
) -> list[Result]:
    """Cache only passes, so that a repaired node is checked again."""
    checks = (*_ONE_GPU, *(["ddp"] if len(host.gpus) > 1 else []))
    key = {
        "image": config_digest,
        "node": os.uname().nodename,
        "driver": host.gpus[0].driver,
        "gpus": sorted({gpu.name for gpu in host.gpus}),
        "p2p": {name: value for name, value in host.nccl.items() if name.startswith("NCCL_P2P")},
        "checks": checks,
    }
    name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
    remembered = paths.cache_dir() / "gpu-checks" / f"{name}.json"
    if (results := _recall(remembered)) is not None:
        return results
    shared = scratch / f".k2box-{name}.json"  # the node's other tasks take this one's answer
    with one_task_at_a_time(scratch, "gpu-checks"):
        if (results := _recall(shared)) is not None:
            return results
        say(f"checking the GPUs, as this image is new to {key['node']} and its driver")
        command = ("k2box", "doctor", "--json", "--device=cuda", "--no-p2p-trial", *checks)
        results = _run(start(command))
        text = json.dumps({"format": FORMAT, **key, "checks": [vars(each) for each in results]})
        passed = all(result.status != FAIL for result in results)
        for file in (shared, remembered)[: 1 + passed]:
            with contextlib.suppress(OSError):  # a full home must not stop the job
                write_text(file, text)
    return results


def _recall(file: Path) -> list[Result] | None:
    with contextlib.suppress(K2boxError):
        return _parse(read_text(file))
    return None


def _run(invocation: Invocation) -> list[Result]:
    """Each check has its own deadline."""
    done = subprocess.run(
        invocation.argv, env=invocation.environ, stdin=subprocess.DEVNULL, capture_output=True
    )
    if results := _parse(done.stdout.decode(errors="replace")):
        # One fault tends to fail them all, and the first names it best.
        failures = [result for result in results if result.status == FAIL]
        return failures[:1] or results
    said = done.stderr.decode(errors="replace").strip().splitlines()[-5:]
    return [Result(FAIL, "\n".join(["the container did not start with the GPUs", *said]))]


def _parse(text: str) -> list[Result] | None:
    try:
        rows = json.loads(text)["checks"]
        return [Result(str(row["status"]), str(row["detail"]), str(row["fix"])) for row in rows]
    except (ValueError, TypeError, KeyError):
        return None
