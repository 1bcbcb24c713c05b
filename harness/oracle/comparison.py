"""Delivered rows against the expected ones, a batch at a time. Serves the live wait and the verdict alike."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec

from harness.evidence.follow import OVERLONG
from harness.evidence.rows import ROW, Line, Row, decode_lines
from harness.matching.compare import ROWS
from harness.matching.json import brief, canonical, decode
from harness.model.result import Deviation, Finding
from harness.oracle.columns import Columns, selected_by, unwrapped
from harness.oracle.expectation import Expectation

Keep = Callable[[Sequence[Line]], None]
_LONG_DECIMAL = re.compile(rb"[0-9]\.[0-9]*[0-9]{8}|[0-9]{8}\.[0-9]")
MAX_EXAMPLES = 10
_EXAMPLES_PER_FIELD = 3


class Comparison:
    """Each of `keepers` is given the lines of the selected rows."""

    def __init__(self, expectation: Expectation, keepers: Sequence[Keep] = ()) -> None:
        self.expectation = expectation
        self.rules = expectation.rules
        self.counts: Counter[str] = Counter()
        self.arrived = bytearray(len(expectation))
        self.first_deliveries = array("I")
        self.duplicates = array("I")
        self.altered = array("I")
        self.altered_fields: Counter[str] = Counter()
        self.alterations: list[tuple[int, int, Deviation]] = []
        self.examples: list[Finding] = []
        self.ignored_example: Row | None = None
        self._keepers = keepers
        self._lines = 0

    @property
    def missing(self) -> int:
        return len(self.arrived) - len(self.first_deliveries)

    @property
    def complete(self) -> bool:
        """Even a loss that the policy tolerates is awaited: the event may yet come twice, or altered."""
        return not self.missing

    @property
    def activity(self) -> int:
        """Grows with every line but those of other scenarios."""
        return self.counts["actual"] + self.counts["malformed"]

    def feed(self, lines: Sequence[Line]) -> None:
        first = self._lines + 1
        self._lines += len(lines)
        rows, numbers, malformed = decode_lines(lines, first)
        for number, text in malformed:
            self.counts["overlong"] += text.strip(b'"') == OVERLONG
            self.note("malformed", number, f"is not {ROW}", text[:200].decode(errors="backslashreplace"))
        columns, chosen, strays = self.select(rows)
        if chosen is not None:
            self.counts["ignored"] += chosen.count(False)
            if self.ignored_example is None and False in chosen:
                self.ignored_example = rows[chosen.index(False)]
            numbers = list(compress(numbers, chosen))
        self.counts["actual"] += len(numbers)
        for keep in self._keepers:
            keep(lines if len(numbers) == len(lines) else [lines[number - first] for number in numbers])
        self._compare(columns, numbers, strays, self._lacking_fields(columns, numbers))

    def select(self, rows: list[Row]) -> tuple[Columns, list[bool] | None, set[int]]:
        """This scenario's rows; which of `rows` they are (None: all); and those that lost the selector field."""
        rules, selector = self.rules, self.rules.selector
        columns = unwrapped(rows, rules.root, rules.renamed)
        if selector is None or (chosen := selected_by(selector, columns)) is None:
            return columns, None, set()
        rows, values = columns.rows, columns[selector.field]
        if forbidden := self.expectation.forbidden:
            chosen = [
                one or name in forbidden for one, name in zip(chosen, columns.encoded(rules.identity), strict=True)
            ]
        if None in values and rules.identity != (selector.field,):
            columns[selector.field] = [selector.value] * len(rows)
            for index, identity in enumerate(columns.encoded(rules.identity)):
                is_known = identity in self.expectation.positions or identity in forbidden
                chosen[index] |= values[index] is None and is_known
        selected = Columns(list(compress(rows, chosen)), rules.renamed)
        strays = {index for index, value in enumerate(compress(values, chosen)) if value is None}
        selected[selector.field] = [selector.value] * len(selected.rows)
        return selected, chosen, strays

    def note(self, kind: str, line: int | None, what: str, shown: Any) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= MAX_EXAMPLES:
            place = f"line {line} " if line else ""
            self.examples.append(Finding(kind, 1, f"{place}{what}: {brief(shown, 300)}", line=line))

    def _lacking_fields(self, columns: Columns, numbers: Sequence[int]) -> set[int]:
        """Counts incomplete rows, and returns those that lack a part of their identity."""
        required = self.expectation.required
        gaps = [key for key in required if None in columns[key]]
        nameless = set()
        for index in range(len(numbers)) if gaps else ():
            if lacks := [key for key in gaps if columns[key][index] is None]:
                self.note("incomplete", numbers[index], f"lacks {', '.join(lacks)}", columns.rows[index])
                if any(key in self.rules.identity for key in lacks):
                    nameless.add(index)
        return nameless

    def _compare(self, columns: Columns, numbers: Sequence[int], strays: set[int], nameless: set[int]) -> None:
        arrived, expected = self.arrived, self.expectation.contents
        deliver, repeat = self.first_deliveries.append, self.duplicates.append
        identities = columns.encoded(self.rules.identity)
        positions = map(self.expectation.positions.get, identities)
        contents = columns.encoded(self.rules.content)
        for index in strays:
            contents[index] += b"  "
        for index, position in enumerate(positions):
            if position is None and (position := self._as_doubles(identities[index])) is None:
                if index not in nameless:
                    self.note("unexpected", numbers[index], "is an event that nobody expected", columns.rows[index])
                continue
            if arrived[position]:
                repeat(position)
            else:
                arrived[position] = 1
                deliver(position)
            if contents[index] != expected[position]:
                self._look_closer(position, numbers[index], contents[index], index in strays)

    def _as_doubles(self, identity: bytes) -> int | None:
        """An identity may hold a double that was printed with more digits than it needs."""
        if not _LONG_DECIMAL.search(identity):
            return None
        with suppress(msgspec.DecodeError):
            return self.expectation.positions.get(canonical.encode(msgspec.json.decode(identity)))
        return None

    def _look_closer(self, position: int, line: int, content: bytes, stray: bool) -> None:
        fields = list(
            zip(self.rules.content, decode(self.expectation.contents[position]), decode(content), strict=True)
        )
        if stray and self.rules.selector:
            fields.append((self.rules.selector.field, self.rules.selector.value, None))
        changed = [
            (key, wanted, found)
            for key, wanted, found in fields
            if not (type(wanted) is type(found) is str and wanted == found) and not ROWS.matches(wanted, found)
        ]
        if changed:
            self.altered.append(position)
        for key, wanted, found in changed:
            self.altered_fields[key] += 1
            if self.altered_fields[key] <= _EXAMPLES_PER_FIELD and len(self.alterations) < 2 * MAX_EXAMPLES:
                self.alterations.append((position, line, next(ROWS.differences(wanted, found, key))))
