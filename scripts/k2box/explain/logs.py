"""Reading a log of any size, plain or gzip, as overlapping windows of bytes."""

from __future__ import annotations

import contextlib
import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from k2box.console import warn
from k2box.errors import K2boxError
from k2box.files import GZIP_MAGIC, decode_chunks, gunzip

STEP = 256 << 10  # small enough to stay in the CPU's cache
MARGIN = 4 << 10
_OTHER_FORMATS = {
    b"\xfd7zXZ\0": "xzcat",
    b"\x28\xb5\x2f\xfd": "zstdcat",
    b"BZh91AY": "bzcat",
    b"PK\3\4": "unzip -p",
}


@dataclass(frozen=True)
class Window:
    """A stretch of the log. Its outer MARGIN bytes are context, and belong to its neighbours."""

    data: bytes
    offset: int
    line: int
    last: bool


def read_windows(stream: BinaryIO, name: str) -> Iterator[Window]:
    head, chunks = _peek(iter(lambda: stream.read(STEP), b""))
    for magic, program in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise K2boxError(
                f"{name} is compressed, and not with gzip", f"Run: {program} LOG | k2box explain"
            )
    if head.startswith(GZIP_MAGIC):
        chunks = _readable_part(gunzip(chunks, STEP), name)
    return _windows(text.encode() for text in decode_chunks(chunks))


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < 8 and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head, itertools.chain([head], chunks)


def _readable_part(pieces: Iterator[bytes], name: str) -> Iterator[bytes]:
    """A job that was killed leaves its gzip cut off, and what precedes the cut still counts."""
    readable = False
    with contextlib.suppress(zlib.error):
        for piece in pieces:
            readable = readable or bool(piece)
            yield piece
        return
    if not readable:
        raise K2boxError(f"{name} is a damaged gzip file", "Copy it again, or give the plain log.")
    warn(f"{name} is cut off or damaged; only the part before that was read")


def _windows(chunks: Iterator[bytes]) -> Iterator[Window]:
    """The last window is at least half a step long, so that it shows how the job ended."""
    pending = bytearray()
    offset, line = 0, 1
    for chunk in chunks:
        pending += chunk
        while len(pending) > STEP + STEP // 2:
            yield Window(bytes(pending[: STEP + 2 * MARGIN]), offset, line, last=False)
            offset += STEP
            line += pending.count(b"\n", 0, STEP)
            del pending[:STEP]
    if line == 1 and b"\n" not in pending:
        pending = pending.replace(b"\r", b"\n")
    yield Window(bytes(pending), offset, line, last=True)
