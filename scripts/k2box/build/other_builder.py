"""Makes the locked Podman's containers see another date, host name and number of cores.

A wrapper around runc edits each container's settings, so the Dockerfile and the machine's clock
stay as they are. An OCI precreate hook would do the same, but `podman build` refuses those.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
from pathlib import Path

from k2box.fetch import fetch
from k2box.fetch.programs import Program, extracted
from k2box.lock.model import Lock
from k2box.lock.wanted import COMPILERS, STATIC_PROGRAMS
from k2box.tools.install import ensure_tool

DAYS_LATER = 400
HOST_NAME = "another-builder"
_LOG = "commands.log"
_FAKETIME = "usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1"


def set_up(folder: Path, lock: Lock) -> dict[str, str]:
    """The variables under which Podman uses the wrapper, which is written into the folder."""
    programs = (
        Program(lock[COMPILERS].named("libfaketime"), _FAKETIME),
        Program(lock[STATIC_PROGRAMS].named("busybox-static"), "bin/busybox"),
    )
    fetch(program.package for program in programs)
    edit = [sys.executable, "-m", __name__, folder / _LOG, *map(extracted, programs)]
    runc = folder / "runc"
    runc.write_text(
        "#!/bin/sh\n"
        f'case " $* " in *" --bundle "*) {shlex.join(map(str, edit))} "$@" || exit ;; esac\n'
        f'exec {shlex.quote(str(ensure_tool("podman") / "bin/runc"))} "$@"\n'
    )
    runc.chmod(0o755)
    settings = folder / "containers.conf"
    settings.write_text(f"[engine.runtimes]\nrunc = {json.dumps([str(runc)], ensure_ascii=False)}")
    return {"CONTAINERS_CONF_OVERRIDE": str(settings)}


def commands_run(folder: Path) -> str:
    """The commands that ran under the wrapper."""
    return (folder / _LOG).read_text() if (folder / _LOG).exists() else ""


def _edit_container(log: str, faketime: str, busybox: str, *for_runc: str) -> None:
    settings = Path(for_runc[for_runc.index("--bundle") + 1], "config.json")
    container = json.loads(settings.read_bytes())
    container["hostname"] = HOST_NAME
    # Below /dev, where a mount point cannot end up in a layer.
    for source, target in ((faketime, "/dev/libfaketime.so"), (busybox, "/dev/busybox")):
        mount = {"source": source, "destination": target, "type": "bind", "options": ["bind"]}
        container["mounts"].append(mount)
    process = container["process"]
    process["args"][:0] = ["/dev/busybox", "taskset", f"{1 << min(os.sched_getaffinity(0)):x}"]
    process["env"] += ["LD_PRELOAD=/dev/libfaketime.so", f"FAKETIME=+{DAYS_LATER}d"]
    # Timeouts and files' times must stay true.
    process["env"] += ["DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"]
    settings.write_text(json.dumps(container))
    with open(log, "a") as stream:
        print(*process["args"], file=stream)


if __name__ == "__main__":
    _edit_container(*sys.argv[1:])
