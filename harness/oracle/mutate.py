"""Shows whether an oracle can fail, by spoiling a capture that passes."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from harness.evidence.rows import BATCH_ROWS, Line, Row, decode_lines, row_batches
from harness.matching.compare import ROWS
from harness.matching.json import decode_object, encode
from harness.model.result import Mutation
from harness.oracle.columns import locate, lookup
from harness.oracle.comparison import Comparison
from harness.oracle.expectation import Expectation
from harness.oracle.findings import judgement
from harness.oracle.rules import KINDS

_GARBAGE = "\N{REPLACEMENT CHARACTER}mutated"


class Mutator:
    """`selected` are the lines of the passing capture's own rows."""

    def __init__(self, expectation: Expectation, selected: Sequence[Line]) -> None:
        self._expectation = expectation
        self._rules = expectation.rules
        self._probe = Comparison(expectation)
        # Only first deliveries, or a duplicate would stand in for the row that is dropped.
        deliveries: dict[int, Line] = {}
        for batch in _batches(selected):
            columns, _, _ = self._probe.select(decode_lines(batch, 1)[0])
            for identity, line in zip(columns.encoded(self._rules.identity), batch, strict=True):
                deliveries.setdefault(expectation.positions[identity], line)
        self._positions, self._lines = list(deliveries), list(deliveries.values())
        self._baseline = self._counts(self._lines)[1]

    def mutations(self) -> Iterator[Mutation]:
        lines = self._lines
        if not lines:
            selector = self._rules.selector
            row = self._with({}, selector.field, selector.value) if selector else self._with({}, "event_id", _GARBAGE)
            yield self._try("invent", None, [encode(row)])
            return
        yield self._try("drop", None, lines[1:])
        yield self._try("repeat", None, [*lines, lines[-1]])
        if pair := self._swappable():
            swapped = list(lines)
            swapped[pair[0]], swapped[pair[1]] = lines[pair[1]], lines[pair[0]]
            yield self._try("swap", None, swapped, waived=self._rules.tolerance("reordered", 1) > 0)
        selector_field = self._rules.selector.field if self._rules.selector else None
        key = next((key for key in reversed(self._rules.identity) if key != selector_field), self._rules.identity[0])
        yield self._try("invent", None, [*lines, encode(self._with(decode_object(lines[0]), key, _GARBAGE))])
        for field, (index, wanted) in self._fields().items():
            row = self._with(decode_object(lines[index]), field, _GARBAGE)
            altered = [*lines[:index], encode(row), *lines[index + 1 :]]
            admitted = field in self._rules.compare and ROWS.matches(wanted, _GARBAGE)
            yield self._try("alter", field, altered, waived=admitted)

    def _counts(self, lines: Sequence[Line]) -> tuple[bool, list[int]]:
        comparison = Comparison(self._expectation)
        for batch in _batches(lines):
            comparison.feed(batch)
        found = judgement(comparison)
        return found.passed, [found.counts[kind] for kind in KINDS]

    def _try(self, kind: str, field: str | None, lines: Sequence[Line], *, waived: bool = False) -> Mutation:
        passed, counts = self._counts(lines)
        # A change that was counted and still passed is one that the policy openly tolerates.
        return Mutation(kind, field, caught=not passed, tolerated=passed and (waived or counts != self._baseline))

    def _swappable(self) -> tuple[int, int] | None:
        """Two deliveries of one stream; of different ranks if there are any."""
        expectation, ranks = self._expectation, self._expectation.ranks
        first_of: dict[int, int] = {}
        tied = None
        for index, position in enumerate(self._positions):
            first = first_of.setdefault(expectation.source_numbers[position] if self._rules.source_key else 0, index)
            if first != index:
                if ranks is None or ranks[position] != ranks[self._positions[first]]:
                    return first, index
                tied = first, index
        return tied

    def _fields(self) -> dict[str, tuple[int, Any]]:
        """Each expected field, with a delivery that should have it, and its expected value."""
        index_of = {position: index for index, position in enumerate(self._positions)}
        fields: dict[str, tuple[int, Any]] = {}
        for position, row in enumerate(chain.from_iterable(row_batches(self._expectation.path))):
            if position in index_of:
                for field, value in self._parts(row, ""):
                    fields.setdefault(field, (index_of[position], value))
        return fields

    def _parts(self, row: Row, prefix: str) -> Iterator[tuple[str, Any]]:
        """An object of which only some paths are compared is altered path by path."""
        keys = (*self._rules.compare, *self._rules.identity)
        for key, value in row.items():
            field = prefix + key
            if isinstance(value, dict) and field not in keys and any(k.startswith(f"{field}.") for k in keys):
                yield from self._parts(value, f"{field}.")
            else:
                yield field, value

    def _with(self, row: Row, field: str, value: Any) -> Row:
        inner = row
        if root := self._rules.root:
            inner = lookup(row, root) or row.setdefault(root, {})
        path = self._rules.renamed.get(field, field)
        holder, key = locate(inner, path) or (inner, path)
        holder[key] = value
        return row


def _batches(lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    return (lines[start : start + BATCH_ROWS] for start in range(0, len(lines), BATCH_ROWS))


def slipped(mutations: list[Mutation]) -> str | None:
    """Why the oracle is too weak, if it is."""
    missed = [mutation for mutation in mutations if not (mutation.caught or mutation.tolerated)]
    if not missed:
        return None
    names = [f"garbage in '{m.field}'" if m.field else f"a {m.kind}" for m in missed]
    remedy = "add the field to compare_keys, or leave it out of the expected rows"
    return f"the oracle would not notice {', '.join(names[:10])}" + (f"; {remedy}" if missed[-1].field else "")
