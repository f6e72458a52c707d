"""The lab as its users see it: bring it up, run the playbook, run commands."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
import resource
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from k2box.console import say
from k2box.engines import Engine
from k2box.errors import CheckFailed
from lab.image import ensure_image
from lab.machines import USER, Machines, hard_limit

ANSIBLE_DIR = Path(__file__).resolve().parents[1] / "ansible"
CONTROLLER = "controller"
DEFAULT_NAME = "default"


def default_name() -> str:
    return os.environ.get("K2BOX_LAB") or DEFAULT_NAME


def default_debian() -> str:
    return os.environ.get("DEBIAN") or "12"


def ansible_environment() -> dict[str, str]:
    """Ansible imports its plugins anew for each task, which is slow without their bytecode."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass(frozen=True)
class Play:
    status: int
    output: str

    @property
    def changed(self) -> int:
        return sum(map(int, re.findall(r" ok=\d+ +changed=(\d+)", self.output)))


class Lab:
    """With no `nodes`, the controller is the one compute node as well."""

    def __init__(self, engine: Engine, name: str, nodes: Sequence[str] = ("node1", "node2")):
        self.machines = Machines(engine, name, (CONTROLLER, *nodes))
        self.nodes = tuple(nodes) or (CONTROLLER,)
        self.shared = self.machines.shared
        self.home = self.shared / "home" / USER
        self.registry = f"localhost:{self.machines.registry_port}"
        self.inventory = self.machines.folder / "inventory.json"
        self._login_file = self.machines.folder / "login/config.json"
        self.nofile = hard_limit(resource.RLIMIT_NOFILE, 1 << 14)
        self.memlock_kib = hard_limit(resource.RLIMIT_MEMLOCK, 1 << 30) >> 10

    def start(self, debian: str | None = None, devices: Sequence[str] = ()) -> None:
        """Start new machines, on which the playbook has not run."""
        image = ensure_image(self.machines.engine, debian or default_debian())
        say(f"Starting {', '.join(self.machines.hosts)}")
        self.machines.start(image, devices)
        variables = {
            "ansible_ssh_args": shlex.join(["-F", str(self.machines.ssh_config)]),
            "limits_nofile": self.nofile,
            "limits_memlock": str(self.memlock_kib),
            "registry_port": self.machines.registry_port,
        }
        controller = {"hosts": {CONTROLLER: None}}
        groups = {
            "all": {"vars": variables},
            "compute": {"hosts": dict.fromkeys(self.nodes)},
            **dict.fromkeys(("login", "slurm_controller", "registry"), controller),
        }
        self.inventory.write_text(json.dumps(groups, indent=2) + "\n")

    @contextlib.contextmanager
    def for_a_while(self, devices: Sequence[str] = ()) -> Iterator[Lab]:
        """New machines, which are removed afterwards."""
        try:
            self.start(devices=devices)
            yield self
        finally:
            self.machines.remove()

    def playbook_command(self, *options: str, playbook: str | Path = "site.yml") -> list[str]:
        program = Path(sys.executable).with_name("ansible-playbook")
        settings = Path(__file__).with_name("inventory.yml")
        return [str(program), f"-i{self.inventory}", f"-i{settings}", str(playbook), *options]

    def play_aloud(self, *options: str) -> int:
        command = self.playbook_command(*options)
        return subprocess.call(command, cwd=ANSIBLE_DIR, env=ansible_environment())

    def play(
        self,
        *options: str,
        playbook: str | Path = "site.yml",
        check: bool = True,
        **variables: object,
    ) -> Play:
        """Run the playbook quietly. Keywords become extra variables."""
        done = subprocess.run(
            self.playbook_command(*options, "-e", json.dumps(variables), playbook=playbook),
            cwd=ANSIBLE_DIR,
            env={**ansible_environment(), "ANSIBLE_NOCOLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if check and done.returncode:
            raise CheckFailed("the playbook failed on the lab", *done.stdout.splitlines()[-60:])
        return Play(done.returncode, done.stdout)

    def run(
        self,
        command: str,
        *,
        on: str = CONTROLLER,
        user: str = USER,
        check: bool = True,
        timeout: float = 120,
        stdin: str | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a shell command over SSH, from the user's home."""
        done = subprocess.run(
            [*self.machines.ssh(on, user), command],
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if check and done.returncode:
            raise CheckFailed(
                f"`{command}` ended with status {done.returncode} on {on}", done.stdout, done.stderr
            )
        return done

    def put(self, source: Path, name: str) -> str:
        """Copy a file or folder into the user's home, and return its path in the lab."""
        target = f"/shared/home/{USER}/{name}"
        self.machines.engine.call(
            "cp",
            f"{source}/." if source.is_dir() else str(source),
            f"{self.machines.container(CONTROLLER)}:{target}",
        )
        self.run(f"chown -R {USER}: {shlex.quote(target)}", user="root")
        return target

    @property
    def login_variables(self) -> dict[str, str]:
        """What makes k2box and the engine on this machine use the login that `log_in` saves."""
        if self.machines.engine.name == "docker":
            return {"DOCKER_CONFIG": str(self._login_file.parent)}
        return {"REGISTRY_AUTH_FILE": str(self._login_file)}

    def log_in(self) -> None:
        """Copy the login that the registry role made into the lab's folder."""
        password = self.run("cat /etc/docker/registry/k2box/password", user="root").stdout.strip()
        login = base64.b64encode(f"k2box:{password}".encode()).decode()
        self._login_file.parent.mkdir(mode=0o700, exist_ok=True)
        self._login_file.write_text(json.dumps({"auths": {self.registry: {"auth": login}}}))

    @contextlib.contextmanager
    def registry_stopped(self) -> Iterator[None]:
        self.run("systemctl stop docker-registry", user="root")
        try:
            yield
        finally:
            self.run("systemctl start docker-registry", user="root")
            for port in (self.machines.registry_port, self.machines.push_port):
                listening = f"ss -Hltn src 127.0.0.1:{port} | grep -q ."
                self.run(f"until {listening}; do sleep 0.2; done", user="root")

    @contextlib.contextmanager
    def apptainer_only(self) -> Iterator[None]:
        """Take everything of k2box off the compute nodes, but for Slurm and Apptainer."""
        self.play("--tags=slurm_hooks,nccl,limits,scratch", k2box_state="absent")
        self.play("--tags=cli", f"--limit={','.join(self.nodes)}", k2box_state="absent")
        for host in self.machines.hosts:
            self.run("rm -f /etc/k2box/config.toml", on=host, user="root")
        try:
            yield
        finally:
            self.play("--tags=cli,slurm_hooks,nccl,limits,scratch,runtime")
