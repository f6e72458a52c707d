"""Docker and Podman: finding one, and the calls that both understand."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from k2box import paths
from k2box.errors import CheckFailed, K2boxError

CHOICES = ("docker", "podman", "locked")
# Otherwise a container may not read what is mounted from the user's own folders.
WITHOUT_SELINUX_LABELS = "--security-opt=label=disable"
_DAEMON_DEADLINE_SECONDS = 10


@dataclass(frozen=True)
class Engine:
    name: str  # "docker" or "podman"
    executable: str

    @property
    def choice(self) -> str:
        """The value of ENGINE that means this one."""
        return "locked" if self.executable == str(locked_podman_path()) else self.name

    def call(self, *arguments: str) -> str:
        """Run a subcommand to its end and return what it printed."""
        done = self._try(*arguments)
        if done.returncode:
            raise CheckFailed(f"`{self.name} {arguments[0]}` failed", done.stderr.strip())
        return done.stdout.strip()

    def inspect(self, image: str) -> dict[str, Any] | None:
        """The engine's description of a local image, or None if it has no such image."""
        done = self._try("image", "inspect", "--", image)
        if done.returncode:
            return None
        description: dict[str, Any] = json.loads(done.stdout)[0]
        # Podman leaves out the algorithm.
        description["Id"] = "sha256:" + description["Id"].removeprefix("sha256:")
        return description

    def image_id(self, image: str) -> str | None:
        description = self.inspect(image)
        return description["Id"] if description else None

    def _try(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.executable, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )


def locked_podman_path() -> Path:
    """The wrapper that starts the locked Podman with its own settings and storage."""
    return paths.home_dir() / "bin" / "podman"


def normalise_choice(choice: str | None) -> str | None:
    """The engine that was asked for by argument or by K2BOX_ENGINE; None means any."""
    name = (choice or os.environ.get("K2BOX_ENGINE", "")).strip().lower()
    if name in ("", "auto"):
        return None
    if name not in CHOICES:
        raise K2boxError(f"unknown engine {name!r}", f"Choose one of: {', '.join(CHOICES)}.")
    return name


def usable_engines(choice: str | None = None) -> Iterator[Engine]:
    """Docker if its daemon answers, the host's Podman, then the locked Podman if installed."""
    wanted = normalise_choice(choice)
    docker = shutil.which("docker")
    if wanted in (None, "docker") and docker and _docker_answers(docker):
        yield Engine("docker", docker)
    locked = locked_podman_path()
    podman = shutil.which("podman")
    if wanted in (None, "podman") and podman and Path(podman) != locked:
        yield Engine("podman", podman)
    if wanted != "docker" and locked.exists():
        yield Engine("podman", str(locked))


def find_image(
    name: str, choice: Engine | str | None = None, prefer_podman: bool = False
) -> tuple[Engine, dict[str, Any]]:
    """The first engine that holds the image, and its description of it."""
    engines: Iterable[Engine] = [choice] if isinstance(choice, Engine) else usable_engines(choice)
    if prefer_podman:
        engines = sorted(engines, key=lambda engine: engine.name != "podman")
    for engine in engines:
        if description := engine.inspect(name):
            return engine, description
    asked = choice.name if isinstance(choice, Engine) else normalise_choice(choice)
    raise K2boxError(
        f"no {'Docker or Podman' if asked in (None, 'locked') else asked} "
        f"on this machine has the image {name}",
        "Build it first, as in: make image GPU=a40",
        "An image in a registry is named with its host: registry.example.org/speech/k2box:a40",
    )


def _docker_answers(executable: str) -> bool:
    # Podman's `docker` shim has no ServerVersion, so it is not mistaken for Docker.
    try:
        done = subprocess.run(
            [executable, "info", "--format", "{{.ServerVersion}}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_DAEMON_DEADLINE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0 and bool(done.stdout.strip())
