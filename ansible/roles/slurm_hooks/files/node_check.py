#!/usr/bin/python3 -IS
"""Drain this node if its scratch or a GPU is broken, and undo that once it is repaired.

Installed by k2box's slurm_hooks role. Usage: node-check PATH_OF_SCONTROL
"""

from __future__ import annotations

import json
import os
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path

SCRATCH_SETTINGS = "/etc/k2box/scratch.json"
# The scratch role installs this last and removes it first, so its own work drains no node.
SCRATCH_PROGRAM = "/usr/local/libexec/k2box/job-scratch"
MARK = "k2box: "
# Left by the prolog and the epilog when the site's own fails.
SITE_FAILED = Path("/var/lib/k2box-site-hook-failed")
# A job that keeps the disk busy can make the scratch check miss its deadline.
STALL = "scratch: no answer within"
STALLS = Path("/run/k2box-scratch-stalls")
STALLS_TO_DRAIN = 3
DOCTOR_DEADLINE_SECONDS = 50
SCONTROL_DEADLINE_SECONDS = 5


def hidden_from_root(path: str, on_own_disk: bool) -> str:
    """Faults that `k2box doctor` cannot see when root runs it."""
    if on_own_disk and not os.path.ismount(path):
        return f"scratch: its disk is not mounted at {path}"
    if os.path.isdir(path) and not os.stat(path).st_mode & (stat.S_IXGRP | stat.S_IXOTH):
        return f"scratch: users cannot enter {path}"
    return ""


def diagnose() -> list[str]:
    """What is broken."""
    environment = {
        "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": "/nonexistent",  # root's own settings are not the jobs'
    }
    # Only what no user can cause. A full /dev/shm, for one, fails `k2box doctor shm`.
    checks = ["gpu"]
    if os.path.exists(SCRATCH_PROGRAM):
        with open(SCRATCH_SETTINGS) as file:
            scratch = json.load(file)
        if fault := hidden_from_root(scratch["path"], scratch["on_own_disk"]):
            return [fault]
        environment["K2BOX_SCRATCH"] = scratch["path"]
        checks.insert(0, "scratch")
    done = subprocess.run(
        ["/usr/local/bin/k2box", "doctor", "--json", *checks],
        env=environment,
        cwd="/",
        stdout=subprocess.PIPE,
        timeout=DOCTOR_DEADLINE_SECONDS,
    )
    failed = [check for check in json.loads(done.stdout)["checks"] if check["status"] == "fail"]
    return [f"{check['id']}: {check['detail']}" for check in failed]


def confirmed(faults: list[str]) -> str | None:
    """The faults to act on. None if it is too early to call the node broken or sound."""
    others = [fault for fault in faults if not fault.startswith(STALL)]
    if others == faults:
        STALLS.unlink(missing_ok=True)
        return "; ".join(faults)
    with STALLS.open("a") as tally:
        tally.write("|")
    return "; ".join(faults if STALLS.stat().st_size >= STALLS_TO_DRAIN else others) or None


def decide(fault: str | None, shown: str, site_failed: bool = False) -> list[str]:
    """The settings for `scontrol update`, given what `scontrol show node` printed."""
    state = "".join(re.findall(r"(?m)^\s*State=(\S+)", shown))
    reason = "".join(re.findall(r"(?m)^\s*Reason=(.*?)(?: \[\S+@\S+\])?$", shown))
    # Slurm 24.11 may keep a reason after the node is back in service.
    if re.search("DRAIN|DOWN|FAIL|REBOOT", state) and reason and not reason.startswith(MARK):
        return []
    # Slurm gives no new reason to a node that is draining already. Without MARK, it is the admin's.
    if site_failed and "DRAIN" in state and reason:
        return ["State=DRAIN", f"Reason=Prolog or epilog error, after {reason}"]
    if fault is None:
        return []
    if fault:
        wanted = MARK + " ".join(fault.replace('"', "'").split())[:200].strip()
        return [] if "DRAIN" in state and reason == wanted else ["State=DRAIN", f"Reason={wanted}"]
    # Unlike RESUME, UNDRAIN leaves a node that is down as it is.
    return ["State=UNDRAIN"] if "DRAIN" in state and reason else []


def main(program: str) -> None:
    def scontrol(*arguments: str) -> str:
        command = [program, *arguments]
        return subprocess.check_output(command, text=True, timeout=SCONTROL_DEADLINE_SECONDS)

    fault = confirmed(diagnose())
    node = os.environ.get("SLURMD_NODENAME")
    if not node:
        host = socket.gethostname().partition(".")[0]
        node = (scontrol("show", "aliases", host).split() or [host])[0]
    shown, site_failed = scontrol("show", "node", node), SITE_FAILED.exists()
    if update := decide(fault, shown, site_failed):
        scontrol("update", f"NodeName={node}", *update)
        print(*update)
    if site_failed:
        SITE_FAILED.unlink(missing_ok=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except (OSError, ValueError, subprocess.SubprocessError) as failure:
        sys.exit(f"the node is left as it is, since the check could not finish: {failure}")
