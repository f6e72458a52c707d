"""When an HTTP request is tried again, for mirrors and registries alike."""

from __future__ import annotations

import time
from collections.abc import Iterator
from http.client import HTTPException

BUSY_STATUSES = (429, 500, 502, 503, 504)
PAUSES_SECONDS = (0.5, 2.0, 5.0)


def attempts() -> Iterator[bool]:
    """For each attempt, whether another may follow. It pauses between two."""
    for pause in PAUSES_SECONDS:
        yield True
        time.sleep(pause)
    yield False


def was_dropped(error: BaseException | None) -> bool:
    """A connection that broke off. One that was refused, or timed out, would only do so again."""
    while error and not isinstance(error, (ConnectionResetError, HTTPException)):
        error = error.__cause__ or error.__context__
    return error is not None
