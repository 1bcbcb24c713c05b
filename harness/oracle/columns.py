"""Rows are taken apart a column at a time, which keeps the loops in C."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from harness.evidence.rows import Row
from harness.matching.compare import ROWS
from harness.matching.json import canonical
from harness.model.oracle import Selector


def locate(row: Any, key: str) -> tuple[Row, str] | None:
    """The object that holds `key`, and its name there: literally, then as a dotted path."""
    if not isinstance(row, dict):
        return None
    if row.get(key) is not None:
        return row, key
    dot = key.find(".")
    while dot >= 0:
        if place := locate(row.get(key[:dot]), key[dot + 1 :]):
            return place
        dot = key.find(".", dot + 1)
    return None


def lookup(row: Any, key: str) -> Any:
    place = locate(row, key)
    return place[0][place[1]] if place else None


class Columns(dict[str, list[Any]]):
    """A batch of rows. Each column is made when it is first asked for; absent is None."""

    def __init__(self, rows: list[Row], renamed: dict[str, str] | None = None) -> None:
        self.rows = rows
        self._renamed = renamed or {}

    def __missing__(self, key: str) -> list[Any]:
        path = self._renamed.get(key, key)
        if "." in path:
            self[key] = [lookup(row, path) for row in self.rows]
        else:
            self[key] = list(map(dict.get, self.rows, repeat(path)))
        return self[key]

    def encoded(self, keys: Sequence[str]) -> list[bytes]:
        """Each row's values of `keys`, as bytes that are equal exactly when the values are."""
        if not keys:
            return [b"[]"] * len(self.rows)
        text = canonical.encode_lines(zip(*map(self.__getitem__, keys), strict=True))
        if b"{" in text and b'":null' in text:
            text = canonical.encode_lines(map(_without_nulls, zip(*map(self.__getitem__, keys), strict=True)))
        return text.split(b"\n")[:-1]


def unwrapped(rows: list[Row], root: str | None, renamed: dict[str, str]) -> Columns:
    if root:
        rows = [inner if isinstance(inner := lookup(row, root), dict) else {} for row in rows]
    return Columns(rows, renamed)


def selected_by(selector: Selector, columns: Columns) -> list[bool] | None:
    """Whether each row has the selector's value; None if all have."""
    values = columns[selector.field]
    if not isinstance(selector.value, str):
        return [ROWS.matches(selector.value, value) for value in values]
    return None if values.count(selector.value) == len(values) else [value == selector.value for value in values]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list | tuple) else value
