"""Finding the libraries in files, wheels and folders, and reading each once."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import stat
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from k2box.audit.fatbin import Container, read_containers
from k2box.audit.sources import FileSource, MemberSource, Source, Unreadable
from k2box.errors import K2boxError

MAX_WHEEL_INDEX_BYTES = 16 << 20  # torch 2.8's is 1 MB
MAX_WHEEL_LIBRARY_BYTES = 16 << 30
MAX_INFLATION = 100  # real libraries deflate to a quarter or so
_ANY_INFLATION_BYTES = 64 << 20

_LIBRARY_NAME = re.compile(r"\.so(\.\d\w*)*$", re.IGNORECASE)
# Other files that are named *.so: a linker script, or a module for macOS or Windows.
_NOT_FOR_THE_LOADER = re.compile(
    rb"\s*(/\*|(INPUT|GROUP|OUTPUT_FORMAT)\s*\()|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|MZ"
)
_FOREIGN_WHEEL = re.compile(r"-(macosx_[\w.]+|win32|win_\w+)\.whl$", re.IGNORECASE)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError)


class Found(NamedTuple):
    path: str  # within a wheel, "k2.whl/k2/lib/libk2context.so"
    containers: Sequence[Container] = ()
    problem: str = ""  # why it could not be read


class Scan:
    def __init__(self) -> None:
        self.files = 0  # libraries read
        self.skipped: list[str] = []  # a message for each link that was skipped
        self._seen: set[tuple[int, int]] = set()
        self._links: deque[str] = deque()

    def run(self, paths: Iterable[Path]) -> Iterator[Found]:
        for path, status in [(str(path), _stat_named(path)) for path in paths]:
            yield from self._visit(path, status, named=True)
        # Links come last, so that a library is reported under its real name.
        while self._links:
            yield from self._follow(self._links.popleft())

    def _visit(self, path: str, status: os.stat_result, named: bool = False) -> Iterator[Found]:
        if not self._is_new(status):
            return
        if stat.S_ISDIR(status.st_mode):
            yield from self._folder(path)
        else:
            yield from self._file(path, status, named)

    def _is_new(self, status: os.stat_result) -> bool:
        identity = (status.st_dev, status.st_ino)
        is_new = identity not in self._seen
        self._seen.add(identity)
        return is_new

    def _folder(self, root: str) -> Iterator[Found]:
        pending = [root]
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if entry.is_symlink():
                            self._links.append(entry.path)
                        elif entry.is_dir():
                            if self._is_new(entry.stat()):
                                pending.append(entry.path)
                        elif _is_audited(entry.name):
                            yield from self._visit(entry.path, entry.stat())
            except OSError as error:
                yield _failure(folder, error)

    def _follow(self, link: str) -> Iterator[Found]:
        try:
            status = os.stat(link)
        except OSError as error:
            if error.errno == errno.ELOOP:
                self.skipped.append(f"{_printable(link)} is a loop of links")
            elif _is_audited(link):
                self.skipped.append(f"{_printable(link)} is a dead link ({error.strerror})")
            return
        if not stat.S_ISDIR(status.st_mode):
            if _is_audited(link):
                yield from self._visit(link, status)
        elif Path(os.path.dirname(link)).resolve().is_relative_to(os.path.realpath(link)):
            self.skipped.append(f"{_printable(link)} is a loop: a link to a folder that holds it")
        else:
            yield from self._visit(link, status)

    def _file(self, path: str, status: os.stat_result, named: bool) -> Iterator[Found]:
        try:
            if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
                raise Unreadable("is not a regular file")
            if named and _FOREIGN_WHEEL.search(path):  # with no library in it, it would pass
                raise Unreadable("is a wheel for macOS or Windows, not for Linux")
            with _WheelFile(path) as stream:
                source = FileSource(stream.fileno())
                if path.lower().endswith(".whl") or _start_of(source).startswith(b"PK\3\4"):
                    yield from self._wheel(path, stream)
                else:
                    yield from self._library(path, source, named)
        except (Unreadable, OSError) as error:
            yield _failure(path, error)

    def _wheel(self, path: str, stream: _WheelFile) -> Iterator[Found]:
        with _unzipping(), zipfile.ZipFile(stream) as wheel:
            members = [each for each in wheel.infolist() if _LIBRARY_NAME.search(each.filename)]
            if not members and not any(".dist-info/" in name for name in wheel.namelist()):
                raise Unreadable("is a zip file, but it is no wheel and holds no library")
            _refuse_bomb(members, os.fstat(stream.fileno()).st_size)
            for member in members:
                if stat.S_ISLNK(member.external_attr >> 16):
                    continue
                inner = f"{path}/{member.filename}"
                try:
                    # zipfile unpacks the other methods with no bound on memory.
                    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        raise Unreadable("is compressed by a method that wheels do not use")
                    with _unzipping(), contextlib.closing(MemberSource(wheel, member)) as source:
                        found = list(self._library(inner, source, named=False))
                except (Unreadable, OSError) as error:
                    found = [_failure(inner, error)]
                yield from found

    def _library(self, path: str, source: Source, named: bool) -> Iterator[Found]:
        if named or not _NOT_FOR_THE_LOADER.match(_start_of(source)):
            containers = read_containers(source)
            self.files += 1
            yield Found(_printable(path), containers)


class _WheelFile(io.FileIO):
    """zipfile reads a wheel's whole index in one call, whatever size the wheel declares for it."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > MAX_WHEEL_INDEX_BYTES:
            raise Unreadable(f"has an index above the limit of {MAX_WHEEL_INDEX_BYTES >> 20} MiB")
        return super().read(size)


@contextlib.contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        why = str(error)[:200] or "it ends early"
        raise Unreadable(f"is cut off or corrupt, and cannot be unzipped: {why}") from None


def _refuse_bomb(members: Sequence[zipfile.ZipInfo], wheel_size: int) -> None:
    declared = sum(member.file_size for member in members)
    limit = min(MAX_WHEEL_LIBRARY_BYTES, max(_ANY_INFLATION_BYTES, MAX_INFLATION * wheel_size))
    if declared > limit:
        raise Unreadable(
            f"declares {declared:,} bytes of libraries, and the limit for its size is {limit:,}"
        )


def _stat_named(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        why = "It is a loop of links" if error.errno == errno.ELOOP else error.strerror
        raise K2boxError(
            f"cannot read {_printable(str(path))}", f"{why}. Name a library, a wheel or a folder."
        ) from None


def _is_audited(name: str) -> bool:
    return name.lower().endswith(".whl") or bool(_LIBRARY_NAME.search(name))


def _start_of(source: Source) -> bytes:
    return source.read(0, min(source.size, 64))


def _failure(path: str, error: Unreadable | OSError) -> Found:
    problem = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
    return Found(_printable(path), problem=_printable(problem))


def _printable(text: str) -> str:
    """File names may hold escape codes, and bytes that are not UTF-8."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
