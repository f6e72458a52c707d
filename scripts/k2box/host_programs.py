"""Installs a missing Debian package on the host, if that needs no prompt."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from pathlib import Path

from k2box.console import say
from k2box.errors import K2boxError

_APT_TIMEOUT_SECONDS = 300


def ensure_program(program: str, debian_package: str) -> str:
    """The path of a program, installing its package first if need be."""
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    if not shutil.which(program, path=search_path):
        _install(program, debian_package)
    found = shutil.which(program, path=search_path)
    if found is None:
        raise _missing(program, debian_package)
    return found


def ensure_package_file(path: Path, debian_package: str) -> Path:
    if not path.exists():
        _install(str(path), debian_package)
    if not path.exists():
        raise _missing(str(path), debian_package)
    return path


def _install(needed: str, package: str) -> None:
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if not shutil.which("apt-get") or not _succeeds([*as_root, "true"]):
        return
    say(f"Installing the package {package}, since this host lacks {needed}")
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "LC_ALL=C", "apt-get", "-qq"]
    apt += ["-o", f"DPkg::Lock::Timeout={_APT_TIMEOUT_SECONDS}"]
    _update_lists(apt)
    _succeeds([*apt, "install", "--yes", "--no-install-recommends", package])


def _update_lists(apt: list[str]) -> None:
    """Waits for another update, which apt does not. Other failures may be an unrelated source's."""
    deadline = time.monotonic() + _APT_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        done = subprocess.run([*apt, "update"], stdin=subprocess.DEVNULL, capture_output=True)
        if b"Could not get lock" not in done.stderr:
            return
        time.sleep(1)


def _succeeds(command: list[str]) -> bool:
    try:
        return not subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode
    except OSError:
        return False


def _missing(needed: str, package: str) -> K2boxError:
    command = (
        f"sudo apt-get install {package}"
        if shutil.which("apt-get")
        else f"sudo dnf install '*/{Path(needed).name}'"
    )
    return K2boxError(
        f"{needed} is missing, and could not be installed without a prompt", f"Run: {command}"
    )
