"""Closes a round's events: it waits for them, then for the markers, and then watches for a window."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from harness.lifecycle.capture_watch import CaptureWatch, SourceWatch
from harness.lifecycle.frozen import Frozen
from harness.lifecycle.markers import Markers, Proof
from harness.lifecycle.sieve import Sieve, written_identities
from harness.model.base import format_duration, plural
from harness.model.errors import Refused, RunError
from harness.model.result import OracleResult, Status, Trouble
from harness.oracle.comparison import Comparison
from harness.oracle.judge import Oracle
from harness.oracle.outlook import is_broken, is_lost_cause
from harness.sinks.capture import require_within_limit
from harness.store.layout import ACTUAL, EMITTED, EXPECTED, SOURCE
from harness.system.waiting import SILENCE_SECONDS, Waited, settle
from harness.workload.events import Events

if TYPE_CHECKING:
    from harness.lifecycle.events import RoundEvents

# After this, rows that come to a run that is red already no longer start its window again.
_RED_ROWS_SECONDS = 2.0
# Behind more events than this, the time that the last one took is a queue's, not an idle system's.
_FEW_EVENTS = 1000


class Judged(NamedTuple):
    """Of so many `paths`, so many were `marked`. `after_the_stop` judges again, with the rows that came since."""

    oracle: OracleResult | None = None
    trouble: Trouble | None = None
    frozen: Frozen | None = None
    paths: int = 0
    marked: int = 0
    window: float | None = None
    after_the_stop: Callable[[], "Judged"] | None = None

    @property
    def status(self) -> Status:
        return self.trouble.status if self.trouble else "failed" if self.oracle and not self.oracle.passed else "passed"

    @property
    def reason(self) -> str:
        return self.trouble.message if self.trouble else self.oracle.reason if self.oracle else ""


class LiveOracle:
    def __init__(self, events: "RoundEvents", is_red_already: Callable[[], bool]) -> None:
        self._events = events
        self._context = events.context
        self._results = events.context.results
        self._rule = events.context.scenario.layout.settings.settle
        self._is_red_already = is_red_already
        self._broken_at: float | None = None
        self._activity = 0

    async def judge(self, capture: Path) -> Judged:
        try:
            with ExitStack() as cleanup:
                await self._open(capture, cleanup)
                return await self._judge(capture)
        except (RunError, Refused) as error:
            return Judged(trouble=Trouble(str(error), "verify"))

    def _load(self, emitted: Path | None) -> Oracle:
        config, expected = self._context.scenario.oracle, self._results / EXPECTED
        if config is None:
            raise RunError("the oracle was called, and the scenario has no oracle.json")
        if not expected.exists():
            raise RunError(f"nothing is expected: the workload must emit, or write $E2E_RESULTS_DIR/{EXPECTED}")
        oracle = Oracle(config, expected, emitted)
        if self._events.source:
            oracle.start_source()
        elif (self._results / SOURCE).exists():
            oracle.read_source(self._results / SOURCE)
        oracle.require_source(f"add `source` to scenario.yaml, or write $E2E_RESULTS_DIR/{SOURCE}")
        return oracle

    async def _open(self, capture: Path, cleanup: ExitStack) -> None:
        events, emitted = self._events, path if (path := self._results / EMITTED).exists() else None
        self._oracle = oracle = await asyncio.to_thread(self._load, emitted)
        cleanup.callback(oracle.discard)
        self._sieve = self._sieve_for(oracle.sink)
        start = events.size_before(capture) if capture.is_relative_to(self._results) else 0
        self._watch = cleanup.enter_context(
            closing(CaptureWatch(oracle, capture, start, self._results / ACTUAL, self._sieve))
        )
        self._source: SourceWatch | None = None
        if events.source and oracle.source:
            watch = SourceWatch(events.source, oracle.source, self._results / SOURCE, self._sieve_for(oracle.source))
            self._source = cleanup.enter_context(closing(watch))

    def _sieve_for(self, side: Comparison) -> Sieve:
        """A kept run may be verified again, and the markers of the first time are still in its files."""
        sieve = Sieve(side.expectation, self._events.earlier)
        sieve.markers |= dict.fromkeys(written_identities(self._events.marker_rows, sieve.keys))
        return sieve

    @property
    def _sides(self) -> list[Comparison]:
        return [self._oracle.sink, *([self._source.comparison] if self._source else [])]

    async def _look(self) -> tuple[bool, int]:
        await self._watch.read()
        require_within_limit(self._watch.size, self._context.settings.capture_limit)
        if self._source:
            self._source.read()
        if self._broken_at is None and any(map(is_broken, self._sides)):
            self._broken_at = time.monotonic()
        if self._broken_at is None or time.monotonic() - self._broken_at < _RED_ROWS_SECONDS:
            self._activity = sum(side.activity for side in self._sides)
        else:
            self._activity = sum(len(side.first_deliveries) for side in self._sides)
        return self._watch.found and all(side.complete for side in self._sides), self._activity

    async def _cannot_pass(self) -> bool:
        return self._is_red_already() or any(map(is_lost_cause, self._sides))

    async def _can_pass(self) -> bool:
        await self._look()
        return self._broken_at is None and not self._is_red_already()

    async def _close(self) -> tuple[Waited, Proof, float]:
        rule, workload = self._rule, self._events.workload
        was_complete = (await self._look())[0]
        if self._events.was_given_up and not was_complete:
            return "hopeless", Proof(), rule.window()
        waited = await settle(self._look, 0, rule.deadline, self._cannot_pass)
        if waited != "settled":
            return waited, Proof(), rule.window()
        lag, proof = None if was_complete else self._lag_of_last_event(), Proof()
        layout, rules = self._context.scenario.layout, self._oracle.sink.rules
        if workload and rule.marker and not layout.script("verify") and await self._can_pass():
            markers = Markers(workload, self._sieve, self._source.sieve if self._source else None, self._announce)
            proof = await markers.prove(self._can_pass, may_be_lost=rules.policy == "at_most_once")
        # A script may have caused faults of its own.
        is_calm = workload and not workload.faults and not layout.script("run_workload")
        proven = bool(workload and is_calm and rules.is_ordered and 0 < proof.marked == len(workload.ledger.paths))
        window = rule.window(proof.delay or lag or 0, proven=proven)
        return await settle(self._look, window, rule.deadline), proof, window

    def _lag_of_last_event(self) -> float | None:
        """If the system had started by then, and had little else to do."""
        workload, file = self._events.workload, self._events.rig.capture_file
        if not workload or workload.faults or workload.ledger.total > _FEW_EVENTS or not file or not file.first_row_at:
            return None
        taken_at = workload.ledger.last_expected_at
        return time.monotonic() - taken_at if file.first_row_at < taken_at else None

    def _announce(self, marker: Events) -> None:
        self._events.marker_rows += [*marker.expected, *marker.json]
        self._events.rig.boundaries.journal.set_marker_aside(marker.columns["event_id"][0])

    async def _judge(self, capture: Path) -> Judged:
        waited, proof, window = await self._close()
        spent = format_duration(SILENCE_SECONDS if waited == "hopeless" else self._rule.deadline)
        if not self._watch.found:
            raise RunError(f"after {spent} there is no {capture}; declare a sink in scenario.yaml, or write that file")
        if self._source:
            self._source.finish(spent)
        for capture_of_sink in self._events.rig.captures if waited == "settled" else ():
            capture_of_sink.take_open_rows()
        await self._watch.read()
        frozen = self._watch.freeze(window)
        self._context.notes += self._notes(waited)
        if file := self._events.rig.capture_file:
            file.judged = True
        verdict = self._oracle.verdict(capture, self._events.faults)
        doubt = self._doubt(waited, proof) if verdict.passed else None
        paths = len(self._events.workload.ledger.paths) if self._events.workload else 0
        trouble = Trouble(doubt, "verify") if doubt else self._repeated_markers(frozen) if verdict.passed else None
        judged = Judged(verdict, trouble, frozen, paths, proof.marked, window)
        return judged._replace(after_the_stop=partial(self._after_the_stop, judged))

    def _doubt(self, waited: Waited, proof: Proof) -> str | None:
        """Why rows that meet the policy still show too little."""
        if waited == "restless":
            spent = format_duration(self._rule.deadline)
            return f"rows were still arriving after {spent}, so the capture cannot be judged; raise settle.deadline"
        if owed := self._events.earlier.still_owed(self._oracle.expectation):
            return (
                f"an earlier workload on this stack lost {plural(owed, 'event')} with the identity of this one's, so a "
                "late row could stand in for them; put $E2E_ROUND in their ids, or run `harness down` and start again"
            )
        return proof.lacking

    def _repeated_markers(self, frozen: Frozen) -> Trouble | None:
        """A system that repeats its last event repeats the marker instead, which must not hide that."""
        rules, count = self._oracle.sink.rules, self._sieve.repeated_markers(frozen.skipped)
        if not count or rules.tolerance("duplicate", len(self._oracle.expectation)):
            return None
        what = f"the marker, which is one more event after the workload's last, had {plural(count, 'duplicate')}"
        return Trouble(f"{what}, and {rules.policy} tolerates none", "verify", status="failed")

    def _notes(self, waited: Waited) -> list[str]:
        streams = (stream for capture in self._events.rig.captures for stream in capture.open_streams)
        unfinished, silence = sum(bool(stream.tail.strip()) for stream in streams), format_duration(SILENCE_SECONDS)
        connections, late = plural(unfinished, "open connection"), self._sieve.set_aside
        notes = {
            f"{connections} had sent text without its newline, which is not a row yet": unfinished
            and waited != "settled",
            f"{plural(late, 'row')} of an earlier workload came late, and did not count": late,
            f"the run could no longer pass, so it ended after {silence} of silence": waited == "hopeless",
        }
        return [note for note, applies in notes.items() if applies]

    def _after_the_stop(self, judged: Judged) -> Judged:
        oracle, before = self._oracle, self._oracle.sink
        if not judged.frozen or not judged.frozen.path.exists():
            return judged
        frozen, count = judged.frozen.extended(lambda lines: self._sieve.skipped_in_the_stop(lines, before))
        if judged.status == "passed":
            judged = judged._replace(trouble=self._repeated_markers(frozen))
        if not count:
            return judged._replace(frozen=frozen)
        oracle.start_capture(self._results / ACTUAL)
        for lines in frozen.batches():
            oracle.sink.feed([line.lstrip(b"\0").removeprefix(BOM_UTF8).removesuffix(b"\n") for line in lines])
        verdict = oracle.verdict(frozen.path, self._events.faults)
        if not verdict.passed:
            verdict = replace(
                verdict, reason=f"{verdict.reason}; {plural(count, 'row')} came while the stack was stopped"
            )
        return judged._replace(oracle=verdict, frozen=frozen)
