"""Reading text and gzip, and writing files whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from k2box.errors import K2boxError

GZIP_MAGIC = b"\x1f\x8b"
MAX_TEXT_BYTES = 8 << 20


def decode_chunks(chunks: Iterable[bytes]) -> Iterator[str]:
    """UTF-8, unless a byte-order mark says otherwise."""
    import webencodings

    text: Iterator[str] = webencodings.iter_decode(chunks, "utf-8")[0]
    return text


def decode_text(data: bytes) -> str:
    return "".join(decode_chunks([data])).replace("\r\n", "\n").replace("\r", "\n")


def gunzip(chunks: Iterable[bytes], piece_bytes: int) -> Iterator[bytes]:
    """In pieces of bounded size. Damage raises zlib.error, after all that precedes it."""
    member = zlib.decompressobj(wbits=31)
    for chunk in chunks:
        pending = chunk
        while pending:
            if member.eof:  # `cat a.gz b.gz` is one gzip file
                member = zlib.decompressobj(wbits=31)
            yield member.decompress(pending, piece_bytes)
            pending = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()
    if not member.eof:
        raise zlib.error("the data ends early")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise K2boxError(f"cannot read {path}", f"{error.strerror}. Check the path.") from None
    if len(data) > MAX_TEXT_BYTES:
        raise K2boxError(
            f"{path} is too large", f"The limit is {MAX_TEXT_BYTES >> 20} MiB. Check the path."
        )
    return decode_text(data)


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, source: object) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise K2boxError(f"{source} is not valid TOML", f"{error}. Correct that line.") from None


def parse_json_object(text: str, source: object) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise K2boxError(f"{source} is not valid JSON", f"{error}.") from None
    if not isinstance(value, dict):
        raise K2boxError(f"{source} does not hold a JSON object")
    return value


def require_format(document: Mapping[str, Any], known: int, source: object) -> None:
    """Refuse a document whose format version this release cannot read."""
    found = document.get("format")
    if type(found) is not int or found < 1:
        raise K2boxError(
            f"{source} has no format version",
            f"It should set `format` to {known}. Restore the file, or add that line.",
        )
    if found > known:
        raise K2boxError(
            f"{source} has format {found}, and this k2box reads up to {known}",
            "A newer k2box wrote it. Upgrade k2box.",
        )


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}.part")
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def sha256_of(path: Path) -> str:
    import hashlib

    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
