"""The three records together: expected, source and actual."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from harness.evidence.follow import MAX_LINE_BYTES, fragments_file, read_lines
from harness.evidence.rows import RowsWriter, raw_batches, row_batches
from harness.model.errors import Refused, RunError
from harness.model.oracle import OracleConfig
from harness.model.result import Fault, OracleResult
from harness.oracle.columns import Columns
from harness.oracle.comparison import Comparison, Keep
from harness.oracle.expectation import Expectation
from harness.oracle.explain import reason
from harness.oracle.findings import judgement
from harness.oracle.rules import sink_rules, source_rules


class Oracle:
    """`emitted` is given where the source must show other rows than the sink, as with a filter."""

    def __init__(self, config: OracleConfig, expected: Path, emitted: Path | None = None) -> None:
        self.config = config
        self.expectation = Expectation.load(expected, partial(sink_rules, config))
        if not len(self.expectation) and not config.allow_empty:
            remedy = "if that is intended, set allow_empty in oracle.json"
            raise Refused.at(expected, f"holds no rows, so nothing would be checked; {remedy}")
        if emitted:
            self.expectation.forbid_the_rest_of(emitted)
        self.sink = Comparison(self.expectation)
        self.source: Comparison | None = None
        self._emitted = emitted
        self._actual_rows: RowsWriter | None = None

    def start_capture(self, actual_rows: Path | None, also: Keep | None = None) -> None:
        """Forgets the rows so far. The selected ones from now on go to `actual_rows` and to `also`."""
        self.discard()
        self._actual_rows = RowsWriter(actual_rows) if actual_rows else None
        keepers = [self._actual_rows.write] if self._actual_rows else []
        self.sink = Comparison(self.expectation, [*keepers, *([also] if also else [])])

    def start_source(self) -> Comparison:
        path = self._emitted or self.expectation.path
        self.source = Comparison(Expectation.load(path, partial(source_rules, self.config)))
        return self.source

    def read_source(self, path: Path) -> None:
        comparison = self.start_source()
        for lines in raw_batches(path):
            comparison.feed(lines)

    def read_capture(self, capture: Path) -> None:
        for lines in raw_batches(capture) if is_array(capture) else read_lines(capture):
            self.sink.feed(lines)

    def require_source(self, remedy: str) -> None:
        if self.config.wants_source and self.source is None:
            raise RunError(f"oracle.json asks for source evidence, and there is none; {remedy}")

    def verdict(self, capture: Path, faults: Sequence[Fault] = ()) -> OracleResult:
        if (fragments := fragments_file(capture)).exists():
            for lines in read_lines(fragments):
                for line in lines:
                    self.sink.note("truncated", None, "a sender left unfinished", line[:200].decode(errors="replace"))
        if self._actual_rows:
            self._actual_rows.close()
        if self.sink.counts["overlong"] or (self.source and self.source.counts["overlong"]):
            limit = f"the harness's limit of {MAX_LINE_BYTES >> 20} MiB"
            raise RunError(
                f"a line of the evidence is longer than {limit}, so it cannot be judged; end each row with a newline"
            )
        source = judgement(self.source, of_source=True) if self.source else None
        sink = judgement(self.sink, self._shown_by_source(), faults)
        passed = sink.passed and (source is None or source.passed)
        return OracleResult(self.config.policy, passed, reason(self.sink, sink, source), sink, source)

    def discard(self) -> None:
        if self._actual_rows:
            self._actual_rows.discard()

    def _shown_by_source(self) -> bytes | None:
        if self.source is None:
            return None
        if self._emitted is None:
            return bytes(self.source.arrived)
        positions, arrived = self.source.expectation.positions, self.source.arrived
        batches = (Columns(rows).encoded(self.source.rules.identity) for rows in row_batches(self.expectation.path))
        return bytes(name not in positions or arrived[positions[name]] for names in batches for name in names)


def is_array(capture: Path) -> bool:
    with suppress(OSError), capture.open("rb") as file:
        return capture.suffix == ".json" and file.read(100).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    return False
