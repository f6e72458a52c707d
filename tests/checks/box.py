"""Runs commands in an image: bare, as people start one by hand, or through `k2box run`."""

import contextlib
import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

from tests.projects import K2BOX

from k2box.engines.flags import limit_flags, mount_flag, user_flags

SITE_PACKAGES = Path("/opt/python/lib/python3.10/site-packages")  # in the torch1.13 image
_DEADLINE_SECONDS = 300


class Box:
    """`folder` is the working directory, at the same path inside and outside."""

    def __init__(self, engine, image, folder, run_flags=()):
        self.engine, self.image, self.folder, self.run_flags = engine, image, folder, run_flags
        folder.mkdir(exist_ok=True)

    def add(self, *sources):
        for source in sources:
            shutil.copy(source, self.folder)

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def run(self, *command, **options):
        with self._container(command, options) as (_, argv):
            return finish(argv)

    @contextlib.contextmanager
    def stuck(self, *command, after, **options):
        """The name of a container whose command has printed `after`, and goes on running."""
        with self._container(("timeout", _DEADLINE_SECONDS, *command), options) as (name, argv):
            pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
            with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, **pipes) as process:
                try:
                    printed = ""
                    while after not in printed:
                        line = process.stdout.readline()
                        assert line, f"it ended before it printed {after!r}:\n{printed}"
                        printed += line
                    yield name
                finally:
                    finish([self.engine.executable, "kill", name])

    def host_pid(self, container):
        return self.engine.call("inspect", "--format={{.State.Pid}}", container)

    def doctor(self, *arguments, before=(), **options):
        """Each check's row, by id. `before` is a command that starts doctor."""
        done = self.run(*before, "k2box", "doctor", "--json", *arguments, **options)
        assert done.stdout.startswith("{"), done.log
        rows = {row["id"]: row for row in json.loads(done.stdout)["checks"]}
        assert done.returncode == any(row["status"] == "fail" for row in rows.values())
        return rows

    def launch(self, *command, before=(), env=None):
        """Through `k2box run`, with none of this machine's own settings."""
        nowhere = self.folder.parent / "no-settings"
        environ = {
            **os.environ,
            "K2BOX_SITE_CONFIG": str(nowhere / "site.toml"),
            "XDG_CONFIG_HOME": str(nowhere),
            **(env or {}),
        }
        argv = [*before, K2BOX, "run", *self.run_flags, self.image, "--", *map(str, command)]
        return finish(argv, cwd=self.folder, env=environ)

    @contextlib.contextmanager
    def _container(self, command, options):
        name = f"k2box-test-{uuid.uuid4().hex}"
        arguments = self._arguments(command, **options)
        try:
            yield name, [self.engine.executable, "run", f"--name={name}", *arguments]
        except BaseException:
            finish([self.engine.executable, "rm", "--force", name])
            raise

    def _arguments(self, command, flags=(), env=None):
        """Ample limits, but for those that `flags` sets."""
        chosen = {_option(flag) for flag in flags}
        defaults = [*limit_flags(self.engine.name), *user_flags(self.engine.name)]
        return [
            *("--rm", "--network=none", "--entrypoint=", f"--workdir={self.folder}"),
            *(flag for flag in defaults if _option(flag) not in chosen),
            mount_flag(self.folder),
            *flags,
            *(f"--env={name}={value}" for name, value in (env or {}).items()),
            *(self.image, *map(str, command)),
        ]


def causes(log):
    """The ids of what `k2box explain` finds in a log, likeliest first."""
    done = subprocess.run([K2BOX, "explain", "--json"], input=log, capture_output=True, text=True)
    return [finding["id"] for finding in json.loads(done.stdout)["findings"]]


def _option(flag):
    """`--ulimit=nofile=1:2` gives `--ulimit=nofile`."""
    return flag.rpartition("=")[0]


def finish(argv, **options):
    """Run to the end. The result's `log` holds both streams."""
    done = subprocess.run(
        argv,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_DEADLINE_SECONDS,
        **options,
    )
    done.log = done.stdout + done.stderr
    return done
