"""How long site.yml takes when it has nothing to change."""

from __future__ import annotations

import time

from lab.cluster import Lab, default_name

from bench.figure import Figure
from k2box.errors import CheckFailed
from k2box.tools.install import ensure_engine

_TARGET_SECONDS = 60


def measure() -> list[Figure]:
    with Lab(ensure_engine(), f"{default_name()}-bench").for_a_while() as lab:
        lab.play()
        start = time.perf_counter()
        second = lab.play()
        seconds = time.perf_counter() - start
    if second.changed:
        raise CheckFailed("the second run of site.yml changed something", second.output)
    name, target = "a second run of site.yml on the lab", f"under {_TARGET_SECONDS} s"
    return [Figure(name, f"{seconds:.0f} s", target, seconds < _TARGET_SECONDS)]
