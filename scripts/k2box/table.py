"""Typed access to a TOML or JSON table, with errors that name the file and the key."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from k2box.errors import K2boxError
from k2box.files import read_toml, require_format

T = TypeVar("T")
_KIND_NAMES = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "a table",
}


class Table:
    def __init__(self, values: Mapping[str, Any], source: object, prefix: str = "") -> None:
        self.values = values
        self._source = source
        self._prefix = prefix

    @classmethod
    def read(cls, path: Path, known_format: int) -> Table:
        document = read_toml(path)
        require_format(document, known_format, path)
        return cls(document, path)

    def error(self, key: str, problem: str, *advice: str) -> K2boxError:
        return K2boxError(f"{self._source}: `{self._prefix}{key}` {problem}", *advice)

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self.values.get(key, default)
        if value is None:
            raise self.error(key, "is missing", f"Set it to {_KIND_NAMES[kind]}.")
        if type(value) is not kind:
            raise self.error(key, f"must be {_KIND_NAMES[kind]}, not {value!r:.60}")
        return value

    def text(self, key: str, pattern: str, example: str, default: str | None = None) -> str:
        """Text of a given form."""
        value = self.get(key, str, default)
        if value != default and not re.fullmatch(pattern, value):
            raise self.error(key, f"cannot be {value!r:.80}", f"Write it like {example}.")
        return value

    def strings(self, key: str, default: tuple[str, ...] | None = None) -> tuple[str, ...]:
        values = self.get(key, list, None if default is None else list(default))
        if not all(isinstance(value, str) for value in values):
            raise self.error(key, "must be a list of text in quotes")
        return tuple(values)

    def table(self, key: str, optional: bool = False) -> Table:
        values = self.get(key, dict, {} if optional else None)
        return Table(values, self._source, f"{self._prefix}{key}.")

    def tables(self) -> dict[str, Table]:
        return {key: self.table(key) for key in self.values}

    def rows(self, key: str) -> list[Table]:
        rows = self.get(key, list, [])
        if not all(isinstance(row, dict) for row in rows):
            raise self.error(key, "must be a list of tables")
        return [
            Table(row, self._source, f"{self._prefix}{key}[{n}].") for n, row in enumerate(rows)
        ]

    def string_map(self, key: str) -> dict[str, str]:
        table = self.table(key, optional=True)
        return {name: table.get(name, str) for name in table.values}

    def allow_only(self, *keys: str) -> None:
        """A misspelt key would otherwise be ignored in silence."""
        for key in self.values:
            if key not in keys:
                near = difflib.get_close_matches(key.lower(), keys, n=1)
                advice = f"Did you mean `{near[0]}`?" if near else f"Known: {', '.join(keys)}."
                raise self.error(key, "is not a known setting", advice)
