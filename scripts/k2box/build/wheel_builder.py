"""Builds wheels from source in a container of the builder stage. Only the wheels are kept."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import parse_wheel_filename

from k2box import paths
from k2box.build import builder, context, layers
from k2box.build.layers import Layer
from k2box.build.logged import run_logged
from k2box.build.plan import EPOCH, plan_wheel_builder
from k2box.build.target import Target
from k2box.console import say
from k2box.engines import WITHOUT_SELINUX_LABELS, Engine
from k2box.engines.flags import gpu_flags, limit_flags, mount_flag
from k2box.fetch import fetch, store
from k2box.lock.model import LockedFile


@dataclass(frozen=True)
class Job:
    title: str
    step: str  # a script in images/wheel-steps, which writes to /.wheels
    inputs: Layer
    environment: Mapping[str, str] = field(default_factory=dict)
    run_flags: Sequence[str] = ("--network=none",)  # these do not count as inputs


def _folders(target: Target, job: Job) -> dict[str, Layer]:
    own_steps = layers.text_files(target.project / "images/wheel-steps")
    steps = {**layers.steps_layer(target.project, target.lock), **own_steps}
    return {"steps": steps, "inputs": job.inputs}


def wheels_folder(target: Target, job: Job) -> Path:
    """Where the job's wheels are kept. It exists once they are whole."""
    hashes = map(layers.layer_hash, _folders(target, job).values())
    inputs = [plan_wheel_builder(target).key, job.step, job.environment, *hashes]
    return paths.cache_dir() / "wheels-v1" / hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def build_wheels(engine: Engine, target: Target, job: Job, use_cache: bool = True) -> list[Path]:
    """The job's wheels, built now or by an earlier job with the same inputs."""
    wheels = wheels_folder(target, job)
    if not (use_cache and wheels.exists()):
        image = builder.build(engine, plan_wheel_builder(target))
        folders = _folders(target, job)
        fetch(layers.locked_files(folders.values()), target.stack.python)
        with store.workspace() as work:
            context.stage(work / "job", {**folders, "wheels": {}})
            say(f"Compiling {job.title}; follow it in {_log_path()}")
            start = time.monotonic()
            _run(engine, image, job, work / "job")
            say(f"Compiled in {time.monotonic() - start:.0f} s")
            shutil.rmtree(wheels, ignore_errors=True)
            wheels.parent.mkdir(exist_ok=True)
            (work / "job/wheels").rename(wheels)
    return sorted(wheels.glob("*.whl"))


def build_for_layer(
    engine: Engine, target: Target, job: Job, use_cache: bool = True
) -> list[LockedFile]:
    """The job's wheels, in the input cache."""
    wheels = []
    for wheel in build_wheels(engine, target, job, use_cache):
        name, version, _, _ = parse_wheel_filename(wheel.name)
        wheels.append(adopt(wheel, name, str(version)))
    return wheels


def _log_path() -> Path:
    return paths.cache_dir() / "build/compile.log"


def _run(engine: Engine, image: str, job: Job, folder: Path) -> None:
    name = f"k2box-wheels-{os.urandom(6).hex()}"
    environment = {**job.environment, "SOURCE_DATE_EPOCH": EPOCH}
    command = [
        *(engine.executable, "run", "--rm", f"--name={name}", WITHOUT_SELINUX_LABELS),
        *limit_flags(engine.name),
        *gpu_flags(engine.name, []),
        *job.run_flags,
        *(f"--env={variable}={value}" for variable, value in environment.items()),
        *(
            mount_flag(folder / part, Path(f"/.{part}"), read_only=part != "wheels")
            for part in ("steps", "inputs", "wheels")
        ),
        *(image, f"/.steps/{job.step}"),
    ]
    try:
        run_logged(command, f"compiling {job.title}", _log_path())
    except KeyboardInterrupt:
        engine.call("rm", "--force", name)
        raise


def adopt(wheel: Path, name: str, version: str) -> LockedFile:
    """Take a wheel that is in no lock into the input cache, under a name that installers accept."""
    file = f"{name.replace('-', '_')}-{version}-py3-none-linux_x86_64.whl"
    return store.adopt(wheel, LockedFile("local", name, version, file, sha256=""))
