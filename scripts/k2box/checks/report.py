"""Formats results for a terminal, for scripts and for bug reports."""

from __future__ import annotations

import os
import platform
import re
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from k2box import __version__
from k2box.catalog.manifest import Manifest
from k2box.checks.result import FAIL, PASS, SKIP, WARN, Result

_SECRET_NAME = re.compile(
    r"(?!.*_(DIR|FILE|PATH|SOCK)$)"  # these say where a secret is, and a fix may need the path
    r".*(TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|JWT|AUTH(?!OR(_|ITY))|(_|API)(KEY|PASS)($|_))",
    re.IGNORECASE,
)
_SETTING = re.compile(r"\b(\w{1,100})=(\S+)")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+@")
_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SHORTEST_SECRET = 6
_LAST_RESORT = "k2box doctor all  # another check may name the cause"
_HIDDEN = "<hidden>"
_INDENT = " " * 19


def sanitized(text: str, environ: Mapping[str, str] = os.environ) -> str:
    """Without escape codes, and without any secret that a library's error message gave away."""
    secrets = [value for name, value in environ.items() if _SECRET_NAME.match(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    text = _SETTING.sub(lambda m: f"{m[1]}={_HIDDEN}" if _SECRET_NAME.match(m[1]) else m[0], text)
    return _CONTROL.sub("", _LOGIN_IN_URL.sub(f"{_HIDDEN}@", text))


def finished(result: Result) -> Result:
    """Cleaned, and with a fix from `k2box explain` where a library's own error is all there is."""
    if result.status == FAIL and not result.fix:
        from k2box.explain import explain_text

        findings = explain_text(result.detail).findings
        result = replace(result, fix=findings[0].fix if findings else _LAST_RESORT)
    return Result(result.status, sanitized(result.detail), sanitized(result.fix))


def heading() -> str:
    manifest = Manifest.of_this_image()
    where = (
        f"in the {manifest.moving_tag} image ({manifest.stack})"
        if manifest
        else "in no k2box image"
    )
    system = os.uname()
    return (
        f"k2box {__version__} {where}, Python {platform.python_version()}, "
        f"{system.sysname} {system.release} {system.machine}"
    )


def row(check_id: str, result: Result) -> str:
    text = f"{result.detail}\nfix: {result.fix}" if result.fix else result.detail
    return f"{result.status:<6}{check_id:<13}{textwrap.indent(text, _INDENT).lstrip()}"


def totals(results: Mapping[str, Result]) -> str:
    counts = Counter(result.status for result in results.values())
    words = {FAIL: "failed", WARN: "warned", PASS: "passed", SKIP: "skipped"}
    return ", ".join(f"{counts[status]} {word}" for status, word in words.items() if counts[status])


def one_line(results: Mapping[str, Result]) -> str:
    """Short enough for a drained node's reason: failures with their cause, warnings by name."""
    failed = [
        f"{check_id}: {result.detail.splitlines()[0]}"
        for check_id, result in results.items()
        if result.status == FAIL
    ]
    warned = [check_id for check_id, result in results.items() if result.status == WARN]
    others = {check_id: result for check_id, result in results.items() if check_id not in warned}
    parts = [f"fail: {'; '.join(failed)}" if failed else f"ok: {totals(others) or 'none failed'}"]
    return "; ".join([*parts, f"warn: {', '.join(warned)}"] if warned else parts)
