"""logind's RemoveIPC deletes a running job's files in /dev/shm when its user logs out."""

from __future__ import annotations

import contextlib
import re
import subprocess
from pathlib import Path

from k2box.checks.request import Request
from k2box.checks.result import PASS, SKIP, WARN, Result
from k2box.node.filesystems import read_kernel_file
from k2box.node.surroundings import in_container

_FOLDERS = ("etc/systemd", "run/systemd", "usr/local/lib/systemd", "usr/lib/systemd")
_FIX = (
    "mkdir -p /etc/systemd/logind.conf.d && printf '[Login]\\nRemoveIPC=no\\n' > "
    "/etc/systemd/logind.conf.d/zz-keep-ipc.conf && systemctl restart systemd-logind  # as root"
)


def check(request: Request) -> Result:
    if not Path("/run/systemd/system").exists():
        why = "run this one on the host" if in_container() else "systemd does not run here"
        return Result(SKIP, f"there is no logind to ask: {why}")
    removes, source = _ask_logind() or configured(Path("/"))
    if not removes:
        return Result(PASS, f"RemoveIPC is off, says {source}")
    detail = f"RemoveIPC is on, says {source}: a logout deletes that user's files in /dev/shm"
    return Result(WARN, detail, _FIX)


def _ask_logind() -> tuple[bool, str] | None:
    """The running daemon, which may not have read its files since they changed."""
    name = "org.freedesktop.login1"
    query = ["get-property", name, "/org/freedesktop/login1", f"{name}.Manager", "RemoveIPC"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.check_output(["busctl", "--auto-start=no", *query], timeout=3)
        return b"true" in answer, "logind"
    return None


def configured(root: Path) -> tuple[bool, str]:
    """From the main file, then the drop-ins by name; of two with one name, /etc's wins."""
    folders = [root / folder for folder in _FOLDERS]
    main = [file for file in (folder / "logind.conf" for folder in folders) if file.exists()][:1]
    drop_ins = {
        file.name: file for folder in folders[::-1] for file in folder.glob("logind.conf.d/*.conf")
    }
    # The main file shows the built-in default as a comment, and Red Hat's differs.
    off_by_default = any("#RemoveIPC=no" in read_kernel_file(file) for file in main)
    found = not off_by_default, "systemd's default"
    for file in (*main, *(drop_ins[name] for name in sorted(drop_ins))):
        for value in re.findall(r"^\s*RemoveIPC[ \t]*=[ \t]*(\w+)", read_kernel_file(file), re.M):
            found = value.lower() in ("1", "y", "yes", "t", "true", "on"), str(file)
    return found
