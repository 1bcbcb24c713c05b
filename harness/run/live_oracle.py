"""The oracle under the waiting rule."""

import asyncio
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from harness.evidence.follow import Follower
from harness.evidence.rows import RowsWriter
from harness.families.context import Context
from harness.model.base import format_duration, plural
from harness.model.errors import Refused, RunError
from harness.model.result import Fault, OracleResult, Status, Trouble
from harness.oracle.judge import Oracle
from harness.run.capture_watch import CaptureWatch, Frozen
from harness.run.source_log import SourceLog
from harness.sinks.capture import Capture
from harness.store.layout import ACTUAL, CAPTURE, EMITTED, EXPECTED, SOURCE
from harness.system.waiting import settle


class Judged(NamedTuple):
    oracle: OracleResult | None = None
    trouble: Trouble | None = None
    frozen: Frozen | None = None

    @property
    def status(self) -> Status:
        return self.trouble.status if self.trouble else "failed" if self.oracle and not self.oracle.passed else "passed"

    @property
    def reason(self) -> str:
        return self.trouble.message if self.trouble else self.oracle.reason if self.oracle else ""


class LiveOracle:
    """`capture_start` is where this run's rows begin, in a kept stack that has had an earlier workload."""

    def __init__(
        self, context: Context, sinks: Capture | None, source: SourceLog | None, capture_start: int, faults: list[Fault]
    ) -> None:
        self._context = context
        self._results = context.results
        self._rule = context.scenario.layout.settings.settle
        self._sinks = sinks
        self._source = source
        self._capture_start = capture_start
        self._faults = faults

    async def judge(self, capture: Path) -> Judged:
        try:
            with ExitStack() as cleanup:
                return await self._judge(capture, cleanup)
        except (RunError, Refused) as error:
            return Judged(trouble=Trouble(str(error), "verify"))

    def _load(self) -> Oracle:
        config, expected, emitted = self._context.scenario.oracle, self._results / EXPECTED, self._results / EMITTED
        if config is None:
            raise RunError("the oracle was called, and the scenario has no oracle.json")
        if not expected.exists():
            raise RunError(f"nothing is expected: the workload must emit, or write $E2E_RESULTS_DIR/{EXPECTED}")
        oracle = Oracle(config, expected, emitted if emitted.exists() else None)
        if self._source:
            oracle.start_source()
        elif (self._results / SOURCE).exists():
            oracle.read_source(self._results / SOURCE)
        oracle.require_source(f"add `source` to scenario.yaml, or write $E2E_RESULTS_DIR/{SOURCE}")
        return oracle

    async def _judge(self, capture: Path, cleanup: ExitStack) -> Judged:
        oracle = await asyncio.to_thread(self._load)
        cleanup.callback(oracle.discard)
        start = self._capture_start if capture == self._results / CAPTURE else 0
        watch = cleanup.enter_context(closing(CaptureWatch(oracle, capture, start, self._results / ACTUAL)))
        shown = (
            cleanup.enter_context(closing(_SourceRows(self._source, oracle, self._results))) if self._source else None
        )

        async def look() -> tuple[bool, int]:
            await watch.read()
            if shown:
                shown.read()
            comparisons = [oracle.sink, *([oracle.source] if shown and oracle.source else [])]
            return watch.found and all(c.complete for c in comparisons), sum(c.activity for c in comparisons)

        outcome = await settle(look, self._rule)
        waited = format_duration(self._rule.deadline)
        if not watch.found:
            raise RunError(f"after {waited} there is no {capture}; declare a sink in scenario.yaml, or write that file")
        if shown:
            shown.finish(waited)
        frozen = watch.freeze(self._rule.quiet)
        self._freeze_sinks()
        verdict = oracle.verdict(capture, self._faults)
        if outcome == "restless" and verdict.passed:
            message = f"rows were still arriving after {waited}, so the capture cannot be judged; raise settle.deadline"
            return Judged(verdict, Trouble(message, "verify"), frozen)
        return Judged(verdict, None, frozen)

    def _freeze_sinks(self) -> None:
        if self._sinks:
            self._sinks.frozen = True
            if unfinished := sum(bool(stream.tail.strip()) for stream in self._sinks.open_streams):
                note = (
                    f"{plural(unfinished, 'open connection')} had sent text without its newline, which is not a row yet"
                )
                self._context.notes.append(note)


class _SourceRows:
    def __init__(self, log: SourceLog, oracle: Oracle, results: Path) -> None:
        self._log = log
        self._oracle = oracle
        self._follower = Follower(log.rows)
        self._writer = RowsWriter(results / SOURCE)

    def read(self) -> None:
        assert self._oracle.source
        self._log.read()
        for lines in self._follower.batches():
            self._oracle.source.feed(lines)
            self._writer.write(lines)

    def finish(self, waited: str) -> None:
        if not self._log.found:
            raise RunError(f"after {waited} there is no source log {self._log.path}; check `source` in scenario.yaml")
        self._log.read_last_line()
        self.read()
        self._writer.close()

    def close(self) -> None:
        self._follower.close()
        self._writer.discard()
