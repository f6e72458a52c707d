"""Builds an image twice, as two different machines would, and compares the results."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from k2box import paths
from k2box.build import k2_official, other_builder
from k2box.build.inventory import isolated_run
from k2box.build.target import Target
from k2box.console import say
from k2box.engines import Engine
from k2box.errors import CheckFailed
from k2box.lock.model import FILE_NAME
from k2box.tools.exclusive import build_lock
from k2box.tools.install import ensure_engine

_SHOWN_FILES = 40
_LIST_FILES = (
    r"find / -xdev \( -type f -o -type l -o -type d \) -printf '%y %m %U:%G %l\t%p\n';"
    r"find / -xdev -type f -print0 | xargs -0 sha256sum | sed 's/  /\t/'"
)


@dataclass(frozen=True)
class BuildEnvironment:
    folder: str
    umask: int
    file_age_days: int
    environment: dict[str, str]


def check_reproducible(target: Target) -> str:
    """The digest that both builds gave."""
    with build_lock():
        k2_official.locked_k2(target, frozen=False)
    engine = ensure_engine("locked")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        wrapped = other_builder.set_up(root, target.lock)
        usual = BuildEnvironment("first", 0o022, 0, {"TZ": "UTC", "LC_ALL": "C.UTF-8"})
        other = {"TZ": "Asia/Tokyo", "LC_ALL": "C", **wrapped}
        first = _build_copy(root, target, usual)
        say(f"The next build's steps run {other_builder.DAYS_LATER} days later, on one core")
        second = _build_copy(
            root, target, BuildEnvironment("a second/check out", 0o077, 400, other)
        )
        if "/.steps/install-k2box" not in other_builder.commands_run(root):
            raise CheckFailed(
                "the second build's steps did not see another date, so the builds prove too little",
                "Podman chose another runtime than k2box's runc. Unset BUILDAH_RUNTIME.",
            )
    if first != second:
        files = differing_files(engine, first, second)
        raise CheckFailed(
            f"the two builds differ: {first[:19]} and {second[:19]}",
            *(files[:_SHOWN_FILES] or ["Their files are equal; their settings or layers are not."]),
            *([f"and {len(files) - _SHOWN_FILES} more"] if files[_SHOWN_FILES:] else []),
            "Both images are kept.",
            f"To look inside one: k2box run --allow-untested {first[7:19]} -- bash",
        )
    return first


def _build_copy(root: Path, target: Target, way: BuildEnvironment) -> str:
    copy = root / way.folder
    copy_project(target.project, copy, way.umask, way.file_age_days)
    say(f"Building in {copy} with umask {way.umask:03o} and no layer cache")
    environment = {
        **os.environ,
        **way.environment,
        "PYTHONPATH": str(copy / "scripts"),
        "K2BOX_PROJECT": str(copy),
        "K2BOX_HOME": str(paths.home_dir()),
        "K2BOX_CACHE": str(paths.cache_dir()),
    }
    command = [sys.executable, "-m", "k2box", "build"]
    command += [f"--gpu={target.gpu.name}", f"--stack={target.stack.name}"]
    done = subprocess.run(
        [*command, "--engine=locked", "--frozen", "--no-cache", "--untested"],
        cwd=copy,
        env=environment,
        umask=way.umask,
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode:
        raise CheckFailed(f"the build in {copy} failed", "Its error stands above.")
    return done.stdout.strip()


def copy_project(project: Path, copy: Path, umask: int = 0o022, file_age_days: int = 0) -> None:
    """All that an image is made from, as a checkout with this umask and of this age has it."""
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(paths.PACKAGE_DIR, copy / "scripts/k2box", ignore=ignore)
    shutil.copytree(project / "images", copy / "images", ignore=ignore)
    shutil.copy(project / FILE_NAME, copy)
    checked_out = time.time() - file_age_days * 86400
    for path in copy.rglob("*"):
        path.chmod((0o777 if os.access(path, os.X_OK) else 0o666) & ~umask)
        os.utime(path, (checked_out, checked_out))


def differing_files(engine: Engine, first: str, second: str) -> list[str]:
    """Paths whose content, mode, owner or link differs, or that only one of the images has."""
    one, other = (
        set(
            engine.call(
                *isolated_run(engine), "--user=0", "--entrypoint=sh", image, "-c", _LIST_FILES
            ).splitlines()
        )
        for image in (first, second)
    )
    engines_own = {"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}
    return sorted({line.partition("\t")[2] for line in one ^ other} - engines_own)
