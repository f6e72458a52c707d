"""Runs checks, each in a process of its own.

    doctor ─┬─ the checks that need no torch, all at once
            └─ a process that imports torch, once ─┬─ a check
                                                   └─ a check ─ its ranks and workers

That middle process never touches CUDA or starts torch's threads, so it is safe to fork.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from k2box.checks.child import Child, Send
from k2box.checks.request import Request
from k2box.checks.result import FAIL, SKIP, Result, Verdict
from k2box.checks.table import Check
from k2box.node.surroundings import module_file

_IMPORT_SECONDS = 120  # a first import from a shared file system can take a minute
_GRACE_SECONDS = 10


def run_checks(checks: Sequence[Check], request: Request) -> Iterator[tuple[str, Result]]:
    """Each check's id and result, in order, as soon as it is known."""
    missing = {check: [name for name in check.needs if not module_file(name)] for check in checks}
    runnable = [check for check in checks if not missing[check]]
    with_torch = [
        check
        for check in runnable
        if "torch" in check.needs or (check.asks_torch and module_file("torch"))
    ]
    with contextlib.ExitStack() as cleanup:
        started = time.monotonic()
        children = {
            check: cleanup.enter_context(_start(check, request))
            for check in runnable
            if check not in with_torch
        }
        from_torch = _run_with_torch(with_torch, request, cleanup)
        for check in checks:
            if missing[check]:
                result = Result(SKIP, f"{missing[check][0]} is not installed in this Python")
            elif check in with_torch:
                result = next(from_torch)
            else:
                spent = time.monotonic() - started
                result = _answer(children[check], check.deadline(request), spent)
            yield check.id, result


def _start(check: Check, request: Request) -> Child:
    return Child(lambda send: send(asdict(check.run(request))))


def _answer(child: Child, seconds: float, spent: float = 0) -> Result:
    try:
        return Result(**child.receive(seconds, spent))
    except Verdict as verdict:
        return verdict.result


def _run_alone(check: Check, request: Request) -> Result:
    with _start(check, request) as child:
        return _answer(child, check.deadline(request))


def _run_with_torch(
    checks: Sequence[Check], request: Request, cleanup: contextlib.ExitStack
) -> Iterator[Result]:
    folder = None
    if any(check.on_request for check in checks):
        with contextlib.suppress(OSError):  # the workload that needs it reports that
            folder = tempfile.mkdtemp(prefix="k2box-", dir=os.environ.get("K2BOX_SCRATCH") or None)
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    host = cleanup.enter_context(Child(functools.partial(_serve, checks, request, folder)))
    try:
        host.receive(_IMPORT_SECONDS)
    except Verdict as verdict:
        failure = f"`import torch` failed: {verdict}"
        for check in checks:
            if "torch" in check.needs:
                yield Result(FAIL, failure)
                failure = failure.splitlines()[0]
            else:
                yield _run_alone(check, request)
        return
    for check in checks:
        yield _answer(host, check.deadline(request) + _GRACE_SECONDS)


def _serve(checks: Sequence[Check], request: Request, folder: str | None, send: Send) -> None:
    if folder:
        os.environ["K2BOX_SCRATCH"] = folder
        os.environ.setdefault("HOME", folder)
        # By default torch names this folder after the user, who may have no passwd entry.
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", folder)
        # Workers put a socket below TMPDIR, and a socket's path may have only 107 bytes.
        if len(os.fsencode(folder)) < 70:
            os.environ["TMPDIR"] = tempfile.tempdir = folder
    importlib.import_module("torch")
    send("ready")
    for check in checks:
        send(asdict(_run_alone(check, request)))
