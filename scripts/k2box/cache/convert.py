"""Turning an image's layers into a squashfs for enroot, or a SIF for Apptainer.

Download, unpacking and compression run at once, as one stream into mksquashfs. The image's tens
of thousands of files never touch the disk, which matters most on Lustre and NFS.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from k2box.cache import runtime_files
from k2box.cache.flatten import flatten
from k2box.cache.programs import Apptainer, Mksquashfs, failure, run_in
from k2box.cache.work_dir import work_dir_in
from k2box.errors import K2boxError
from k2box.registry.source import Layer, Source

COMPRESSION_VARIABLE = "K2BOX_COMPRESSION"
_COMPRESSION_LEVELS = {"zstd": "1", "gzip": "1"}
_MAX_PROCESSORS = 8  # more only wait for the one thread that unpacks
_MEMORY = "512M"  # its default, a quarter of the machine's, can exceed a job's limit
_SYSTEM_PARTITION = ("--datatype=4", "--parttype=2", "--partfs=1", "--partarch=2", "--groupid=1")


class Converter:
    """Finds its programs when it is made, so that a missing one is known before any download."""

    def __init__(self, form: str) -> None:
        apptainer = Apptainer.find()
        if form == "sif" and apptainer is None:
            raise K2boxError(
                "making a SIF file needs Apptainer, which is not on PATH",
                "Load the site's module, or install the locked one: k2box tool apptainer",
            )
        self._apptainer = apptainer if form == "sif" else None
        self._mksquashfs = Mksquashfs.find(apptainer)
        default = "zstd" if self._mksquashfs.has_zstd else "gzip"
        self._compression = os.environ.get(COMPRESSION_VARIABLE, "").strip().lower() or default
        if self._compression not in _COMPRESSION_LEVELS:
            raise K2boxError(
                f"{COMPRESSION_VARIABLE} cannot be {self._compression!r}",
                f"Choose one of: {', '.join(_COMPRESSION_LEVELS)}.",
            )

    def convert(self, source: Source, work_dir: Path) -> Path:
        """The finished file, inside `work_dir`."""
        if self._apptainer is None:
            layers = [*source.layers, runtime_files.enroot_layer(source.config)]
            return self._squash(layers, work_dir)
        # Apptainer puts a sandbox's path into a shell script unquoted.
        plain = shlex.quote(str(work_dir)) == str(work_dir)
        with work_dir_in(work_dir if plain else Path(tempfile.gettempdir())) as folder:
            beneath = runtime_files.apptainer_layer(self._apptainer, source.config, folder)
        squashfs, sif = self._squash([beneath, *source.layers], work_dir), work_dir / "sif.part"
        self._apptainer.call(work_dir, "sif", "new", sif.name)
        self._apptainer.call(work_dir, "sif", "add", *_SYSTEM_PARTITION, sif.name, squashfs.name)
        squashfs.unlink()
        return _synced(sif)

    def _squash(self, layers: Sequence[Layer], work_dir: Path) -> Path:
        squashfs, program = work_dir / "squashfs.part", self._mksquashfs.executable
        options = [
            *("-comp", self._compression),
            *("-Xcompression-level", _COMPRESSION_LEVELS[self._compression]),
            *("-processors", str(min(len(os.sched_getaffinity(0)), _MAX_PROCESSORS))),
            *("-mem", _MEMORY),
            # mksquashfs 4.7 can damage a file in either of these, and still report success.
            *("-no-duplicates", "-no-sparse"),
            *("-all-root", "-no-xattrs", "-noappend", "-no-progress", "-exit-on-error"),
        ]
        if self._mksquashfs.reads_tar:
            options += ["-tar", "-root-mode", "755", "-default-mode", "755"]
            _feed(layers, [program, "-", squashfs.name, *options], work_dir)
            self._mksquashfs.read_back(squashfs)
        else:
            _feed(
                layers, ["/bin/sh", "-c", "umask 022; mkdir root && tar -xpf - -C root"], work_dir
            )
            run_in(work_dir, ["chmod", "-R", "u+rX", "root"])
            run_in(work_dir, [program, "root", squashfs.name, *options], _environment())
        return squashfs if self._apptainer else _synced(squashfs)


def _feed(layers: Sequence[Layer], command: list[str], work_dir: Path) -> None:
    with tempfile.TemporaryFile(dir=work_dir) as log:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=work_dir, env=_environment()
        )
        assert process.stdin
        complete = False
        try:
            # If the program gave up, its own message says why.
            with contextlib.suppress(BrokenPipeError), process.stdin:
                flatten(layers, process.stdin, work_dir)
                complete = True
        finally:
            process.wait()
        if process.returncode or not complete:
            log.seek(0)
            raise failure(command[0], process.returncode, log.read(), work_dir)


def _environment() -> dict[str, str]:
    """Without what would change the files or their times, and so invalidate Python's bytecode."""
    unwanted = ("SOURCE_DATE_EPOCH", "TAR_OPTIONS")
    return {key: value for key, value in os.environ.items() if key not in unwanted}


def _synced(file: Path) -> Path:
    """Sync before renaming, or a crash can leave an empty file."""
    with file.open("rb") as stream:
        os.fsync(stream.fileno())
    return file
