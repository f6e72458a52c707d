"""Messages. They go to standard error, so that standard output stays machine-readable."""

from __future__ import annotations

import re
import sys

# Every repeat is bounded, so that no line of a log can make the search slow.
_NOT_A_PORT = r"(?!\d{1,5}/)"
# A password may hold a bare / or @, so it ends at the @ that only a host follows.
_PASSWORD = r"\S{0,4096}?(?=@[^\s@/]{0,300}(?:[/\s]|$))"
_WORD_START = r"(?<![^\s'\"`=(<,])"
_HOST = r"(?:[\w.-]{1,300}(?:/|:\d{1,5}\b)|[a-z0-9-]{1,63}\.[a-z0-9]|localhost|\[)"
_SECRETS = (
    # scheme://user:password@host, but not scheme://host:5000/image@digest
    rf"(?<=://)[^\s:/\[]{{0,4096}}:{_NOT_A_PORT}{_PASSWORD}",
    # https://token@host
    r"(?:(?<=http://)|(?<=https://))[^\s:/@]{1,4096}(?=@)",
    # user:password@host, but not image:tag@digest or library:symbol@VERSION
    rf"{_WORD_START}[\w.%+~$@-]{{1,300}}:(?!//){_NOT_A_PORT}{_PASSWORD}(?=@(?!sha256:){_HOST})",
    # Tokens in a conda channel's path, and in a query.
    r"(?<=/t/)[\w-]{16,4096}(?=/)",
    r"(?:(?<=[?&]token=)|(?<=access_token=)|(?<=password=)|(?<=signature=))[^\s&'\"]{1,4096}",
)


def redact(text: str) -> str:
    """Hide the logins in addresses. `say` does this; call it yourself before you cut a text."""
    if not any(sign in text for sign in ("@", "?", "/t/")):
        return text
    return re.sub("|".join(_SECRETS), "***", text, flags=re.IGNORECASE)


def say(message: str) -> None:
    print(redact(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def human_size(size: float) -> str:
    """Decimal units, as container engines print them."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.{2 if size < 10 * scale else 0}f} {unit}"
    return f"{size:.0f} B"
