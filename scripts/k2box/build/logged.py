"""Runs a long command quietly, and shows the end of its output if it fails."""

from __future__ import annotations

import collections
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from k2box.console import redact
from k2box.errors import CheckFailed

_ERROR = re.compile(r"\b[Ee]rror:|CMake Error|\bdpkg: error|: not found$")


def run_logged(
    command: Sequence[str],
    title: str,
    log_path: Path,
    environment: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] = lambda line: None,
) -> None:
    """Each line of the log starts with the seconds since the start, which makes it a profile."""
    tail: collections.deque[str] = collections.deque(maxlen=20)
    errors: list[str] = []
    log_path.parent.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        umask=0o022,
    )
    with process, log_path.open("w", buffering=1) as log:
        try:
            for line in map(redact, process.stdout or ()):
                log.write(f"{time.monotonic() - start:6.1f} {line}")
                tail.append(line)
                if len(errors) < 3 and _ERROR.search(line):
                    errors.append(line)
                on_line(line)
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        # A compiler's own message is often followed by pages of its callers' tracebacks.
        earlier = [line for line in errors if line not in tail]
        shown = "\n".join(line.rstrip()[:300] for line in (*earlier, *tail))
        raise CheckFailed(f"{title} failed", shown, f"The whole log is in {log_path}")
