"""Finding and calling Apptainer and mksquashfs."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from k2box.errors import CheckFailed, K2boxError
from k2box.node.runtimes import find_apptainer

_SYSTEM_FOLDERS = "/usr/sbin:/sbin"


@dataclass(frozen=True)
class Apptainer:
    executable: str

    @classmethod
    def find(cls) -> Apptainer | None:
        found = find_apptainer()
        return cls(os.path.abspath(found)) if found else None

    def call(self, work_dir: Path, *arguments: str) -> None:
        # A user's APPTAINER_BIND, APPTAINER_FAKEROOT and the like are meant for their jobs.
        prefixes = ("APPTAINER", "SINGULARITY")
        env = {key: value for key, value in os.environ.items() if not key.startswith(prefixes)}
        for prefix in prefixes:
            env[f"{prefix}_TMPDIR"] = env[f"{prefix}_CONFIGDIR"] = str(work_dir)
        run_in(work_dir, [self.executable, *arguments], env)

    def program_folders(self) -> Iterator[Path]:
        """Where its packages put their own mksquashfs."""
        folder = Path(os.path.realpath(self.executable)).parent
        yield folder.parent / "libexec/apptainer/bin"
        yield folder


@dataclass(frozen=True)
class Mksquashfs:
    executable: str
    version: tuple[int, int]
    has_zstd: bool

    @property
    def reads_tar(self) -> bool:
        """4.5 introduced -tar, and 4.6 fixed it."""
        return self.version >= (4, 6)

    @classmethod
    def find(cls, apptainer: Apptainer | None) -> Mksquashfs:
        folders = [*map(str, apptainer.program_folders())] if apptainer else []
        search = os.pathsep.join([*folders, *os.get_exec_path(), _SYSTEM_FOLDERS])
        executable = shutil.which("mksquashfs", path=search)
        if executable is None:
            raise K2boxError(
                "converting an image needs mksquashfs, which is not on PATH",
                "Install the package squashfs-tools, or load the site's Apptainer module.",
            )
        version = re.search(r"version (\d+)\.(\d+)", _all_output(executable, "-version"))
        # Every version lists its compressors when it is asked for one that it lacks.
        compressors = _all_output(executable, "-", os.devnull, "-comp", "list")
        return cls(
            os.path.abspath(executable),
            (int(version[1]), int(version[2])) if version else (0, 0),
            has_zstd="zstd" in compressors,
        )

    def read_back(self, squashfs: Path) -> None:
        """Decompress every file. Only the unsquashfs of the same release surely has -pf."""
        reader = Path(self.executable).with_name("unsquashfs")
        command = [str(reader), "-pf", "-", str(squashfs)]
        quiet = subprocess.DEVNULL
        if reader.exists() and subprocess.call(command, stdout=quiet, stderr=quiet):
            raise CheckFailed(
                f"{self.executable} wrote a file that cannot be read back",
                "Put another release of Apptainer or squashfs-tools on PATH, and try again.",
            )


def run_in(work_dir: Path, command: list[str], env: dict[str, str] | None = None) -> None:
    done = subprocess.run(
        command,
        cwd=work_dir,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        raise failure(command[0], done.returncode, done.stdout, work_dir)


def failure(program: str, status: int, output: bytes, work_dir: Path) -> CheckFailed:
    return CheckFailed(
        f"{os.path.basename(program)} failed with status {status}, so the image is not converted",
        *output.decode(errors="replace").strip().splitlines()[-5:],
        f"Check the free space and your quota in {work_dir.parent}",
        "`k2box prune` frees space in the cache, and K2BOX_CACHE moves it.",
    )


def _all_output(*command: str) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    return (done.stdout + done.stderr).decode(errors="replace")
