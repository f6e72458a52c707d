"""enroot, which is also what a site with pyxis has on its nodes."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from k2box.console import say
from k2box.errors import CheckFailed, K2boxError
from k2box.launch.env_values import write_private
from k2box.launch.mounts import Mount, add_defaults, default_mounts
from k2box.launch.plan import Plan
from k2box.launch.runtimes.identity import identity
from k2box.launch.scratch import one_task_at_a_time
from k2box.launch.supervise import RUN_VARIABLE, Invocation
from k2box.node.slurm import signals_every_process

_UNPACKED = "k2box"
_IN_FOLDER = ("sh", "-c", 'cd "$1" && shift && exec "$@"', "k2box")  # enroot has no such option


def invocation(executable: str, image: Path, plan: Plan, run_id: str) -> Invocation:
    environ = {**os.environ, "ENROOT_ROOTFS_WRITABLE": "no"}  # many sites set it to yes
    # A job inherits the login's folder, which enroot may not create on a compute node.
    if not os.access(environ.get("XDG_RUNTIME_DIR", ""), os.W_OK):
        environ["XDG_RUNTIME_DIR"] = str(plan.scratch)
    # enroot's FUSE mounts end at the first signal that reaches them.
    if all(map(shutil.which, ("squashfuse", "fuse-overlayfs"))) and not signals_every_process():
        return Invocation(arguments(executable, str(image), plan, run_id), environ)
    argv = arguments(executable, _UNPACKED, plan, run_id)
    return Invocation(argv, _unpack(executable, image, plan.scratch, environ))


def arguments(executable: str, root: str, plan: Plan, run_id: str) -> tuple[str, ...]:
    refuse_unmountable(plan.all_mounts)
    defaults = (mount for mount in default_mounts() if not _unmountable([mount]))
    plan = replace(plan, mounts=add_defaults(plan.mounts, defaults))
    return (
        executable,
        "start",
        *(word for mount in plan.all_mounts for word in ("--mount", _fstab_line(mount))),
        *("--conf", str(_write_env(plan, run_id))),
        *(word for name in plan.inherited for word in ("--env", name)),
        root,
        *_IN_FOLDER,
        str(plan.workdir),
        *plan.command,
    )


def _write_env(plan: Plan, run_id: str) -> Path:
    """A configuration script, whose environ() prints the variables."""
    env = {
        **identity(plan),
        **plan.env,
        # enroot mounts the host's /dev, so only CUDA's own variable hides a card.
        "NVIDIA_VISIBLE_DEVICES": "all" if plan.gpus else "void",
        "CUDA_VISIBLE_DEVICES": plan.cuda_devices,
        RUN_VARIABLE: run_id,
    }
    for name in (name for name, value in env.items() if "\n" in value):
        raise K2boxError(f"enroot cannot pass on {name}", "Its value has more than one line.")
    words = shlex.join(f"{name}={value}" for name, value in env.items())
    script = f"environ() {{ printf '%s\\n' {words}; }}\n"
    return write_private(plan.scratch / f".k2box-{run_id}.conf", script)


def refuse_unmountable(mounts: Sequence[Mount]) -> None:
    for path in _unmountable(mounts):
        raise K2boxError(
            f"enroot and pyxis cannot mount {path}",
            "They split a mount at spaces, colons and commas.",
            "Rename the folder, or --bind a parent of it that has none in its path.",
        )


def _unmountable(mounts: Sequence[Mount]) -> list[Path]:
    paths = (path for mount in mounts for path in (mount.source, mount.target))
    return [path for path in paths if re.search(r"[\s:,\\]", str(path))]


def _fstab_line(mount: Mount) -> str:
    return f"{mount.source}:{mount.target}:none:x-create=auto,rbind{',ro' * mount.read_only}"


def _unpack(executable: str, image: Path, scratch: Path, environ: dict[str, str]) -> dict[str, str]:
    """As pyxis does."""
    data = scratch / "unpacked"  # enroot hides $XDG_RUNTIME_DIR/enroot under a tmpfs
    environ = {**environ, "ENROOT_DATA_PATH": str(data)}
    with one_task_at_a_time(scratch, "unpack"):
        if not (data / "ready").exists():
            say("unpacking the image into scratch")
            data.mkdir(exist_ok=True)
            done = subprocess.run(
                [executable, "create", "--name", _UNPACKED, str(image)],
                env=environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
            if done.returncode:
                raise CheckFailed(
                    f"enroot could not unpack {image}",
                    *done.stderr.decode(errors="replace").splitlines()[-5:],
                    f"Check the free space in {scratch.parent}",
                )
            (data / "ready").touch()
    return environ
