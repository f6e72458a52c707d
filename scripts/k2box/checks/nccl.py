"""The NCCL settings in force, where each came from, and those that NCCL would silently ignore."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from k2box.checks.child import call
from k2box.checks.request import Request
from k2box.checks.result import PASS, WARN, Result, Verdict
from k2box.files import MAX_TEXT_BYTES
from k2box.node.nccl import ENVIRONMENT, SYSTEM_FILE, Setting, settings_in_force, user_file
from k2box.node.topology import local_topology, nccl_settings

_CONF_FILE_FROM = (2, 23)
_LEVEL = re.compile(r"LOC|NVL|NVB|C2C|PIX|PXB|P2C|PXN|PHB|SYS|\d.*")
# NCCL neither trims nor unquotes, and splits only at the first "=".
_EXACT_LINE = re.compile(rb"""\w+=(?:[^\s"'](?:.*\S)?)?""")


def check(request: Request) -> Result:
    topology, settings, own = local_topology(), settings_in_force(), user_file(os.environ)
    troubles = list(_problems(settings, nccl_settings(topology) if topology else {}))
    if misread := [place for file in (own, SYSTEM_FILE) for place in _misread_lines(file)]:
        fix = "Write bare KEY=VALUE lines: no export, quotes, spaces, BOM or CRLF."
        troubles.append((f"NCCL will misread {', '.join(misread)}", fix))
    from_own = [f"{name}={one.value}" for name, one in settings.items() if one.source == str(own)]
    if from_own and (reason := _why_unread(own)):
        troubles.append((f"NCCL will not read {own}: {reason}", shlex.join(["export", *from_own])))
    listing = [f"{name}={one.value} from {one.source}" for name, one in settings.items()]
    if troubles:
        findings, fixes = zip(*troubles)
        return Result(WARN, "\n".join([*findings, *listing]), "\n".join(fixes))
    return Result(PASS, "\n".join(listing) or "nothing is set, so NCCL's own defaults hold")


def p2p_limit(settings: Mapping[str, Setting]) -> str | None:
    """`off`, or the level that NCCL will use. None where it chooses for itself."""
    values = {name: setting.value for name, setting in settings.items()}
    level = values.get("NCCL_P2P_LEVEL", "")
    if values.get("NCCL_P2P_DISABLE") == "1" or level in ("LOC", "0"):
        return "off"
    return level if _LEVEL.fullmatch(level) else None


def _why_unread(own_file: Path) -> str | None:
    try:
        if own_file.samefile(Path(pwd.getpwuid(os.getuid()).pw_dir, ".nccl.conf")):
            return None
    except (KeyError, OSError):
        pass
    if not os.environ.get("NCCL_CONF_FILE"):
        return "it takes the home folder from /etc/passwd, not from HOME"
    with contextlib.suppress(Verdict):  # no torch, or one without NCCL
        if (version := tuple(call(_nccl_version, seconds=20))) < _CONF_FILE_FROM:
            return f"NCCL_CONF_FILE came with 2.23, and torch has {'.'.join(map(str, version))}"
    return None


def _nccl_version() -> tuple[int, ...]:
    import torch

    return tuple(torch.cuda.nccl.version())


def _misread_lines(file: Path) -> list[str]:
    try:
        with file.open("rb") as stream:
            lines = stream.read(MAX_TEXT_BYTES).split(b"\n")
    except OSError:
        return []
    return [
        f"{file}:{number}"
        for number, line in enumerate(lines, 1)
        if b"=" in line and not line.lstrip(b"\xef\xbb\xbf \t").startswith(b"#")
        if not _EXACT_LINE.fullmatch(line)
    ][:5]


def _problems(
    settings: Mapping[str, Setting], advised: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    level = settings.get("NCCL_P2P_LEVEL")
    if level and level.value and not _LEVEL.fullmatch(level.value):
        yield (
            f"NCCL knows no P2P level {level.value!r}, and ignores it",
            "export NCCL_P2P_LEVEL=NVL",
        )
    elif "NCCL_P2P_LEVEL" in advised and p2p_limit(settings) is None:
        yield (
            "some GPUs here have no NVLink between them, and nothing keeps NCCL from PCIe "
            "peer-to-peer, which can hang",
            "export NCCL_P2P_LEVEL=NVL  # or find out whether it does: k2box doctor ddp",
        )
    for name, setting in settings.items():
        read_by_torch = name.startswith("TORCH_") or name == "NCCL_ASYNC_ERROR_HANDLING"
        if read_by_torch and setting.source != ENVIRONMENT:
            yield (
                f"torch reads {name} from the environment only",
                f"export {name}={shlex.quote(setting.value)}",
            )
