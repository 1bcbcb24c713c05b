"""Each event is made once, for both its target and the record of what is expected."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from harness.evidence.follow import MAX_LINE_BYTES
from harness.evidence.rows import Row, RowsWriter
from harness.matching.json import encode
from harness.matching.operators import as_literal
from harness.model.base import Invalid, Model, Text
from harness.model.errors import RunError
from harness.model.workload import EmitTarget, PerEvent
from harness.store.layout import EMITTED, EXPECTED
from harness.templates.columns import Columns, for_each
from harness.templates.language import Values, now

MAX_EVENTS = 100_000_000
FILLED_IN = ("scenario", "source_id", "event_id", "seq")


class Emission(Model, frozen=True):
    to: EmitTarget
    count: Annotated[int, Meta(ge=1, le=MAX_EVENTS)] = 1
    source_id: Text = "app"
    rate: Annotated[float, Meta(gt=0)] | None = None
    fields: Annotated[dict[str, Any], PerEvent] = {}
    expect: bool | Annotated[dict[str, Any], Meta(extra={"per_event": True, "expected": True})] = True

    def __post_init__(self) -> None:
        if taken := [name for name in FILLED_IN if name in self.fields]:
            raise Invalid(f"the harness fills in '{taken[0]}'; remove it, or use another name", "fields", taken[0])


class Events:
    """A batch of one emit's events. `renamed` are the fields that a sink gives back under another name."""

    def __init__(self, scenario: str, emit: Emission, seqs: range, shared: Values, renamed: dict[str, str]) -> None:
        self.shared = shared
        self._expect = emit.expect
        self._renamed = {name: other for name, other in renamed.items() if name in emit.fields}
        self._own: Columns = {
            "scenario": [scenario] * len(seqs),
            "source_id": [emit.source_id] * len(seqs),
            "event_id": [f"{scenario}:{seq}" for seq in seqs],
            "seq": seqs,
        }
        clock: Columns = {"now": [now()] * len(seqs)}
        self._own |= {name: for_each(value, self._own | clock, shared) for name, value in emit.fields.items()}
        self.columns = clock | self._own

    @cached_property
    def rows(self) -> list[Row]:
        return list(map(dict, map(zip, repeat(list(self._own)), zip(*self._own.values(), strict=True))))

    @cached_property
    def json(self) -> list[bytes]:
        return list(map(encode, self.rows))

    @cached_property
    def longest(self) -> int:
        return max(map(len, self.json))

    @cached_property
    def expected(self) -> list[bytes]:
        """As they must arrive."""
        if self._expect is False or (self._expect is True and not self._renamed and b'"$' not in b"".join(self.json)):
            return self.json if self._expect else []
        changes = self.render(self._expect if isinstance(self._expect, dict) else {})
        rows = (
            {key: as_literal(value) for key, value in row.items()} | change
            for row, change in zip(self.rows, changes, strict=True)
        )
        return [encode({self._renamed.get(key, key): value for key, value in row.items()}) for row in rows]

    def render(self, value: Any) -> list[Any]:
        return list(for_each(value, self.columns, self.shared))

    def text(self, line: str | None) -> bytes:
        lines = self.json if line is None else [str(text).removesuffix("\n").encode() for text in self.render(line)]
        return b"\n".join(lines) + b"\n"


@dataclass
class EventPath:
    """A source and its target. `last_expected` is the emit of its last expected event, which a marker is made like.

    Forbidden events, or a fault that healed, may have come since. `ends_in_flush`: a forbidden line with no event id.
    """

    source_id: str
    route: tuple[str, ...]
    last_expected: Emission | None = None
    forbidden_since: bool = False
    healed_since: bool = False
    ends_in_flush: bool = False


class Ledger:
    """Numbers the events, and writes down each. `sent` goes on from earlier rounds, so that no identity comes twice."""

    def __init__(self, scenario: str, results: Path, sent: Counter[str], *, all_as_emitted: bool) -> None:
        self.sent = sent.copy()
        self.paths: dict[tuple[str, tuple[str, ...]], EventPath] = {}
        self.total = 0
        self.last_expected_at = 0.0
        self._scenario = scenario
        self._results = results
        self._files = [EXPECTED] if all_as_emitted else [EXPECTED, EMITTED]
        self._writers: list[RowsWriter] = []

    def number(self, emit: Emission, count: int, shared: Values, renamed: dict[str, str]) -> Events:
        """Events that are not written down, as a marker is not."""
        first = self.sent[emit.source_id] + 1
        self.sent[emit.source_id] += count
        return Events(self._scenario, emit, range(first, first + count), shared, renamed)

    def take(self, emit: Emission, count: int, shared: Values, renamed: dict[str, str]) -> Events:
        if not self._writers:
            if (self._results / EXPECTED).exists():
                raise RunError(f"emit records what is expected, and would replace the {EXPECTED} that is there already")
            self._writers = [RowsWriter(self._results / name) for name in self._files]
        events = self.number(emit, count, shared, renamed)
        if events.longest > MAX_LINE_BYTES:
            raise RunError(f"an event is larger than the limit of {MAX_LINE_BYTES >> 20} MiB; make its fields smaller")
        for writer, lines in zip(self._writers, (events.expected, events.json), strict=False):
            writer.write(lines)
        self.total += count
        self._follow_path(emit, events)
        return events

    def _follow_path(self, emit: Emission, events: Events) -> None:
        key = emit.source_id, emit.to.route()
        if emit.expect is not False:
            self.paths[key], self.last_expected_at = EventPath(*key, emit), time.monotonic()
            return
        line, path = emit.to.line_template(), self.paths.setdefault(key, EventPath(*key))
        path.ends_in_flush = line is not None and events.columns["event_id"][-1] not in events.render(line)[-1]
        for other in self.paths.values():
            other.forbidden_since |= (other.source_id, other.route[0]) == (path.source_id, path.route[0])

    def note_healing(self) -> None:
        for path in self.paths.values():
            path.healed_since = True

    def copy_expected(self, path: Path) -> None:
        """As it stands, while the workload goes on."""
        self._writers[0].copy_to(path)

    def close(self) -> None:
        for writer in self._writers:
            writer.close()
