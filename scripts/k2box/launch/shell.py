"""Shell text for batch scripts and printed commands."""

from __future__ import annotations

from collections.abc import Sequence

WAIT_AT_TERM = """\
# At scancel or the time limit, wait for srun: it carries the tasks' last lines to this log.
trap : TERM
"""
_WIDTH = 96


def wrapped(*groups: Sequence[str]) -> str:
    """Each group starts a line. Its words are already quoted, and are never split."""
    lines: list[str] = []
    for first, *rest in groups:
        lines.append(first)
        for word in rest:
            if len(lines[-1]) + len(word) < _WIDTH:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
    return " \\\n    ".join(lines)
