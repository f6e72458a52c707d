"""The rules, read from rules/<id>.toml and background.toml. docs/explain.md has their format."""

from __future__ import annotations

import enum
import functools
from dataclasses import dataclass
from pathlib import Path

from k2box.explain.wording import Wording, expand
from k2box.table import Table

FORMAT = 1
MAX_REACH = 3000  # characters; logs.MARGIN leaves room for it
_DATA_DIR = Path(__file__).parent

Wordings = tuple[Wording, ...]


class Kind(enum.IntEnum):
    """How much a sign proves, strongest first."""

    ERROR = 0  # names the cause outright
    WARNING = 1  # a real fault, which a job may survive
    SYMPTOM = 2  # may only follow from another failure
    HINT = 3  # healthy jobs print it too
    NOTE = 4  # never a finding


@dataclass(frozen=True, eq=False)
class Sign:
    kind: Kind
    entries: tuple[str, ...]  # the messages as written, with their {a|b} choices
    messages: Wordings
    near: Wordings
    unless: Wordings
    within: int
    general: bool
    also: str
    check: str


@dataclass(frozen=True, eq=False)
class Rule:
    id: str
    title: str
    cause: str
    fix: str
    explains: tuple[str, ...]
    topics: tuple[str, ...]
    signs: tuple[Sign, ...]


@dataclass(frozen=True)
class Background:
    """Messages that name no cause, but tell how to read those that do."""

    harmless: Wordings
    follow_on: Wordings
    failure: Wordings
    progress: Wordings
    success: Wordings


@dataclass(frozen=True, eq=False)
class Rulebook:
    rules: dict[str, Rule]
    background: Background


@functools.cache
def load_rulebook(folder: Path = _DATA_DIR) -> Rulebook:
    files = sorted((folder / "rules").glob("*.toml"))
    ids = [file.stem for file in files]
    table = Table.read(folder / "background.toml", FORMAT)
    lists = ("harmless", "follow_on", "failure", "progress", "success")
    table.allow_only("format", *lists)
    return Rulebook(
        {file.stem: _rule(file.stem, Table.read(file, FORMAT), ids) for file in files},
        Background(*(_wordings(table, key) for key in lists)),
    )


def _rule(rule_id: str, table: Table, ids: list[str]) -> Rule:
    table.allow_only("format", "title", "cause", "fix", "explains", "topics", "sign")
    explains = table.strings("explains", ())
    _require_rules(table, "explains", explains, ids)
    signs = tuple(_sign(row, ids) for row in table.rows("sign"))
    if not signs:
        raise table.error("sign", "is missing", "Add a [[sign]] with its `kind` and `messages`.")
    return Rule(
        id=rule_id,
        title=table.get("title", str),
        cause=" ".join(table.get("cause", str).split()),
        fix=table.get("fix", str).strip(),
        explains=explains,
        topics=table.strings("topics", ()),
        signs=signs,
    )


def _sign(table: Table, ids: list[str]) -> Sign:
    table.allow_only(
        "kind", "messages", "match_case", "near", "unless", "within", "general", "also", "check"
    )
    kinds = [kind.name.lower() for kind in Kind]
    kind = table.text("kind", "|".join(kinds), " or ".join(kinds))
    messages = _wordings(table, "messages", table.get("match_case", bool, False))
    if not messages:
        raise table.error("messages", "is missing", "List the messages, each in quotes.")
    within = table.get("within", int, MAX_REACH)
    if not 0 < within <= MAX_REACH:
        raise table.error("within", f"cannot be {within}", f"Set it from 1 to {MAX_REACH}.")
    also = table.get("also", str, "")
    _require_rules(table, "also", (also,) if also else (), ids)
    return Sign(
        kind=Kind[kind.upper()],
        entries=table.strings("messages"),
        messages=messages,
        near=_wordings(table, "near"),
        unless=_wordings(table, "unless"),
        within=within,
        general=table.get("general", bool, False),
        also=also,
        # Two causes are no help without a way to tell them apart.
        check=" ".join(table.get("check", str, None if also else "").split()),
    )


def _wordings(table: Table, key: str, match_case: bool = False) -> Wordings:
    texts = [text for entry in table.strings(key, ()) for text in expand(entry)]
    for text in texts:
        if not text.strip() or not text.isascii() or text.startswith(("*", "#", "...")):
            raise table.error(key, f"cannot hold {text!r}", "Use ASCII, and start with plain text.")
    return tuple(Wording(text, match_case) for text in texts)


def _require_rules(table: Table, key: str, named: tuple[str, ...], ids: list[str]) -> None:
    for name in named:
        if name not in ids:
            raise table.error(key, f"names no rule: {name}", f"Known: {', '.join(ids)}.")
