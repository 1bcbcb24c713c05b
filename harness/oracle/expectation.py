"""The expected events, indexed by identity. An event is known by its position among them."""

from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from harness.evidence.rows import Row, row_batches
from harness.matching.json import brief, decode
from harness.matching.operators import check_matchers, holds_matcher
from harness.model.base import Invalid
from harness.model.errors import Refused, suggestion
from harness.oracle.columns import Columns
from harness.oracle.order import ranks_of
from harness.oracle.rules import Rules

MAX_KEYS = 1000
_MAYBE_MATCHER = b'"$'


class _Numbering(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


class _Values:
    """One column of every row: packed while it holds only integers."""

    def __init__(self) -> None:
        self.all: array[int] | list[Any] = array("q")

    def extend(self, column: list[Any]) -> None:
        try:
            self.all.extend(array("q", column))
        except (TypeError, OverflowError):
            self.all = list(self.all) if isinstance(self.all, array) else self.all
            self.all.extend(column)


class Expectation:
    def __init__(self, path: Path, rules: Rules) -> None:
        self.path = path
        self.rules = rules
        self.keys: set[str] = set()
        self.positions: dict[bytes, int] = {}
        self.contents: list[bytes] = []
        self.forbidden: set[bytes] = set()
        self.source_numbers = array("I")
        self.ranks: Sequence[int] | None = None
        self._sources = _Numbering()
        self._values = {key: _Values() for key in ("seq", rules.order_key) if key}
        self._unseen = set(rules.named)
        self._sometimes_absent: set[str] = set()

    @classmethod
    def load(cls, path: Path, rules_for: Callable[[Collection[str]], Rules]) -> "Expectation":
        """Defaults depend on every row's keys. The first rows nearly always have them all."""
        batches = row_batches(path)
        first = next(batches, [])
        keys = dict.fromkeys(chain.from_iterable(first))
        expectation = cls(path, rules_for(keys))
        try:
            expectation._fill(chain([first], batches))
        except Refused:
            if rules_for(keys := _all_keys(path)) == expectation.rules:
                raise
        keys |= dict.fromkeys(sorted(expectation.keys))
        if (rules := rules_for(keys)) != expectation.rules:
            expectation = cls(path, rules)
            expectation._fill(row_batches(path))
        return expectation

    def forbid_the_rest_of(self, emitted: Path) -> None:
        """Their rows count even where the selector would pass them over."""
        shared = 0
        for identity in chain.from_iterable(
            Columns(rows).encoded(self.rules.identity) for rows in row_batches(emitted)
        ):
            if identity in self.positions:
                shared += 1
            else:
                self.forbidden.add(identity)
        if shared > len(self):
            keys = ", ".join(self.rules.identity)
            message = f"a forbidden event has the identity of an expected one ({keys}), so its arrival would not show"
            raise Refused.at(emitted, f"{message}; add to identity_keys")

    def __len__(self) -> int:
        return len(self.contents)

    @property
    def required(self) -> tuple[str, ...]:
        if self.rules.required is not None:
            return self.rules.required
        # A default must not demand what the expected rows themselves leave out.
        return tuple(key for key in self.rules.required_by_default if key not in self._sometimes_absent)

    @property
    def seqs(self) -> Sequence[int] | None:
        values = self._values["seq"].all
        return values if isinstance(values, array) else None

    def source_names(self) -> list[str | None]:
        values = (decode(key)[0] if isinstance(key, bytes) else key for key in self._sources)
        return [None if value is None else brief(value, 80).strip('"') for value in values]

    def _fill(self, batches: Iterable[list[Row]]) -> None:
        repeated = None
        for rows in batches:
            self.keys.update(*rows)
            if len(self.keys) > MAX_KEYS:
                raise Refused.at(self.path, f"its rows have more than {MAX_KEYS} different keys; nest them")
            first_repeat = self._add(Columns(rows))
            repeated = repeated or first_repeat
        if self.contents:
            self._check_keys()
        if repeated:
            keys = ", ".join(self.rules.identity)
            raise Refused.at(self.path, f"{repeated}; make each unique, or add to identity_keys (now: {keys})")

    def _add(self, columns: Columns) -> str | None:
        rules, start, count = self.rules, len(self), len(columns.rows)
        identities, contents = columns.encoded(rules.identity), columns.encoded(rules.content)
        if _MAYBE_MATCHER in b"".join(identities):
            self._refuse_matchers(identities, start)
        if _MAYBE_MATCHER in b"".join(contents):
            contents = [self._checked(content, row) for row, content in enumerate(contents, start + 1)]
        self.contents += contents
        self._unseen = {key for key in self._unseen if columns[key].count(None) == count}
        self._sometimes_absent.update(key for key in rules.required_by_default if None in columns[key])
        for key, values in self._values.items():
            values.extend(columns[key])
        source_key = rules.source_key or "source_id"
        sources: Sequence[Any] = columns[source_key]
        if set(map(type, sources)) != {str}:
            sources = [
                v if type(v) is str else key for v, key in zip(sources, columns.encoded([source_key]), strict=True)
            ]
        self.source_numbers.extend(map(self._sources.__getitem__, sources))
        known = len(self.positions)
        owners = list(map(self.positions.setdefault, identities, range(start, start + count)))
        if len(self.positions) == known + count:
            return None
        index = next(index for index, owner in enumerate(owners) if owner != start + index)
        return (
            f"rows {owners[index] + 1} and {start + index + 1} are the same event, {brief(decode(identities[index]))}"
        )

    def _refuse_matchers(self, identities: list[bytes], start: int) -> None:
        for row, identity in enumerate(identities, start + 1):
            for key, value in zip(self.rules.identity, decode(identity), strict=True):
                if holds_matcher(value):
                    remedy = "set identity_keys to the fields that name an event"
                    raise Refused.at(self.path, f"row {row} has a matcher in '{key}', a part of its identity; {remedy}")

    def _checked(self, content: bytes, row: int) -> bytes:
        values = decode(content)
        try:
            check_matchers(values)
        except Invalid as fault:
            raise Refused.at(self.path, f"row {row}: {fault}") from None
        # With the space, a row that merely echoes the matcher is not taken for equal.
        return content + b" " if holds_matcher(values) else content

    def _check_keys(self) -> None:
        rules = self.rules
        if not rules.identity:
            raise Refused.at(self.path, "its rows have no fields, so nothing would be checked")
        for key in sorted(self._unseen):
            remedy = suggestion(key, self.keys - {key})
            raise Refused.at(self.path, f"no expected row has '{key}', which {rules.named[key]} names; {remedy}")
        if rules.order_key:
            values = self._values[rules.order_key].all
            if isinstance(values, list) and None in values:
                row = values.index(None) + 1
                raise Refused.at(
                    self.path, f"row {row} has no '{rules.order_key}', so its place in the order is unknown"
                )
            self.ranks = ranks_of(values)


def _all_keys(path: Path) -> dict[str, None]:
    keys: dict[str, None] = {}
    for rows in row_batches(path):
        keys |= dict.fromkeys(chain.from_iterable(rows))
        if len(keys) > MAX_KEYS:
            break
    return keys
