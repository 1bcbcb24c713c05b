"""Each event is made once, for both its target and the record of what is expected."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

from harness.evidence.rows import Row, RowsWriter
from harness.matching.json import encode
from harness.model.errors import RunError
from harness.model.workload import Emit
from harness.store.layout import EMITTED, EXPECTED
from harness.workload.templates import Columns, render


class Batch:
    def __init__(self, scenario: str, emit: Emit, seqs: range, env: Mapping[str, str]) -> None:
        self.env = env
        self._own: Columns = {
            "scenario": [scenario] * len(seqs),
            "source_id": [emit.source_id] * len(seqs),
            "event_id": [f"{scenario}:{seq}" for seq in seqs],
            "seq": seqs,
        }
        now: Columns = {"now": [datetime.now(UTC).isoformat(timespec="microseconds")] * len(seqs)}
        self._own |= {name: render(value, self._own | now, env) for name, value in emit.fields.items()}
        self.columns = now | self._own

    @cached_property
    def rows(self) -> list[Row]:
        return list(map(dict, map(zip, repeat(list(self._own)), zip(*self._own.values(), strict=True))))

    @cached_property
    def json(self) -> list[bytes]:
        return list(map(encode, self.rows))

    def render(self, value: Any) -> list[Any]:
        return list(render(value, self.columns, self.env))

    def text(self, line: str | None) -> bytes:
        lines = self.json if line is None else [str(text).removesuffix("\n").encode() for text in self.render(line)]
        return b"\n".join(lines) + b"\n"


class Ledger:
    """Numbers the events, and writes down each. What was emitted has a file of its own only where it differs."""

    def __init__(self, scenario: str, results: Path, emits: list[Emit], env: Mapping[str, str]) -> None:
        self.sent: Counter[str] = Counter()
        self._scenario = scenario
        self._env = env
        if emits and (results / EXPECTED).exists():
            raise RunError(f"emit records what is expected, and would replace the {EXPECTED} that is there already")
        self._expected = RowsWriter(results / EXPECTED) if emits else None
        self._emitted = RowsWriter(results / EMITTED) if any(emit.expect is not True for emit in emits) else None

    def take(self, emit: Emit, count: int, *, message_as: str | None = None) -> Batch:
        assert self._expected
        first = self.sent[emit.source_id] + 1
        self.sent[emit.source_id] += count
        batch = Batch(self._scenario, emit, range(first, first + count), self._env)
        if self._emitted:
            self._emitted.write(batch.json)
        if emit.expect is True and not message_as:
            self._expected.write(batch.json)
        elif emit.expect is not False:
            changes = batch.render(emit.expect if isinstance(emit.expect, dict) else {})
            rows = [row | change for row, change in zip(batch.rows, changes, strict=True)]
            if message_as:
                rows = [{message_as if key == "message" else key: value for key, value in row.items()} for row in rows]
            self._expected.write(list(map(encode, rows)))
        return batch

    def close(self) -> None:
        for writer in filter(None, (self._expected, self._emitted)):
            writer.close()
