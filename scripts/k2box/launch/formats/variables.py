"""Keeping the values of `--env NAME` out of what is printed."""

from __future__ import annotations

from dataclasses import replace

from k2box.launch.plan import Plan
from k2box.launch.request import Request

# The plan drops the first two, and builds the last from the caller's folders and icefall's root.
_PLANNED = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "PYTHONPATH")


def passed_names(request: Request) -> list[str]:
    return sorted(set(request.passed_env).difference(request.env, _PLANNED))


def by_name(plan: Plan, request: Request) -> Plan:
    """Also those that are unset here: the text may be used in another environment."""
    names = passed_names(request)
    env = {name: value for name, value in plan.env.items() if name not in names}
    return replace(plan, env=env, inherited=tuple(sorted({*plan.inherited, *names})))
