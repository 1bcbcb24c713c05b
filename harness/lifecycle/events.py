"""One round's events: its workload, its source log and its capture, and what the oracle made of them."""

import asyncio
import os
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from itertools import compress
from pathlib import Path

from harness.evidence.follow import Follower, fragments_file
from harness.evidence.rows import decode_lines
from harness.families.base import Family
from harness.lifecycle.capture_watch import CaptureWatch
from harness.lifecycle.live_oracle import Judged, LiveOracle
from harness.lifecycle.rig import Rig
from harness.lifecycle.sieve import EarlierRounds, Sieve
from harness.lifecycle.source_log import SourceLog
from harness.matching.json import pretty
from harness.model.errors import Refused
from harness.model.oracle import OracleConfig
from harness.model.result import EXIT_CODES, Fault
from harness.oracle.columns import selected_by, unwrapped
from harness.oracle.judge import Oracle
from harness.oracle.outlook import is_lost_cause
from harness.oracle.rules import sink_rules
from harness.sinks.capture import CaptureFile
from harness.store import layout as names
from harness.templates.language import Values, has_syntax
from harness.workload.events import FILLED_IN, Ledger
from harness.workload.run import WorkloadRun
from harness.workload.steps.emit import Emit

_EVIDENCE = (names.ORACLE, names.EXPECTED, names.EMITTED, names.SOURCE, names.ACTUAL, names.LATE, names.JUDGED)


class RoundEvents:
    """`judgements` are those of the latest `verify`, whose script may ask for several."""

    def __init__(self, rig: Rig, family: Family, earlier: EarlierRounds) -> None:
        self.rig = rig
        self.context = family.context
        self.earlier = earlier
        self.since = time.time() if earlier.directories else None
        self.judgements: list[Judged] = []
        self.workload: WorkloadRun | None = None
        self.source: SourceLog | None = None
        self.marker_rows: list[bytes] = []
        self._family = family
        self._capture = self.context.results / names.CAPTURE
        if self.context.scenario.layout.sinks:
            rig.capture_file = CaptureFile(self._capture, self.context.settings.capture_limit, self.context.fail)
        files = self.context.results.rglob("*") if self.since else ()
        self._sizes = {file: file.stat().st_size for file in files if file.is_file()}
        self._counting = Follower(self._capture, self.size_before(self._capture))
        self._rows = 0
        self.was_given_up = False
        self._expects_fixed_rows = False

    @property
    def faults(self) -> list[Fault]:
        return self.workload.faults if self.workload else []

    @property
    def deciding(self) -> Judged:
        """Of several judgements, the worst; of equals, the last."""
        return max(reversed(self.judgements), key=lambda judged: EXIT_CODES[judged.status], default=Judged())

    async def follow_source(self) -> None:
        if (source := self.context.scenario.layout.settings.source) and not self.source:
            self.source = SourceLog(self._family, source, self.since, self.size_before)
            await self.source.start()

    async def run_workload(self, run_tests: Callable[[list[str]], Awaitable[None]], captured: Values) -> None:
        if written := self.context.scenario.workload:
            emits = [step.emit for _, step in written.walk() if isinstance(step, Emit)]
            sent = self.workload.ledger.sent if self.workload else self.earlier.sent
            plain = all(emit.expect is True for emit in emits)
            ledger = Ledger(self.context.scenario.id, self.context.results, sent, all_as_emitted=plain)
            self.workload = WorkloadRun(self._family, self.rig.sinks, ledger, self, run_tests)
            self.workload.values.update(captured)
            await self.workload.run(written)

    def size_before(self, file: Path) -> int:
        return self._sizes.get(file, 0)

    def read_source(self) -> None:
        if self.source:
            self.source.read()

    @asynccontextmanager
    async def during_fault(self) -> AsyncIterator[None]:
        log = self.rig.boundaries.journal.log
        log.faults_under_way += 1
        try:
            yield
        finally:
            log.faults_under_way -= 1

    def count_rows(self) -> int:
        rules = sink_rules(self.context.scenario.oracle or OracleConfig("exact_once_ordered"), FILLED_IN)
        renumbered = self.earlier.sent and not {"event_id", "seq"}.isdisjoint(rules.identity)
        earlier = self.earlier.events(rules.identity) | self.earlier.markers(rules.identity) if renumbered else set()
        for lines in self._counting.batches():
            rows = decode_lines(lines, 1)[0]
            if rules.selector and (chosen := selected_by(rules.selector, unwrapped(rows, rules.root, rules.renamed))):
                rows = list(compress(rows, chosen))
            identities = unwrapped(rows, rules.root, rules.renamed).encoded(rules.identity) if earlier else ()
            self._rows += len(rows) - sum(map(earlier.__contains__, identities))
        return self._rows

    async def cannot_pass(self) -> bool:
        """By the events so far."""
        scenario, so_far = self.context.scenario, self.context.files.path / names.EXPECTED
        if not (self.workload and self.workload.ledger.total and scenario.oracle) or scenario.layout.script("verify"):
            return False
        self.workload.ledger.copy_expected(so_far)
        with suppress(Refused):
            oracle = await asyncio.to_thread(Oracle, scenario.oracle, so_far)
            sieve = Sieve(oracle.expectation, self.earlier)
            with closing(CaptureWatch(oracle, self._capture, self.size_before(self._capture), None, sieve)) as watch:
                await watch.read()
            self.was_given_up = is_lost_cause(oracle.sink)
        return self.was_given_up

    async def judge(self, capture: Path | None, is_red_already: Callable[[], bool]) -> Judged:
        expected, fixed = self.context.results / names.EXPECTED, self.context.directory / names.EXPECTED
        if fixed.exists() and (self._expects_fixed_rows or not expected.exists()):
            self._expects_fixed_rows = True
            shutil.copyfile(fixed, expected)
        self.judgements.append(judged := await LiveOracle(self, is_red_already).judge(capture or self._capture))
        return judged

    def judge_late_rows(self) -> None:
        self.judgements = [judged.after_the_stop() if judged.after_the_stop else judged for judged in self.judgements]

    def stop_following(self) -> None:
        self._counting.close()
        if self.source:
            self.source.stop()

    def store(self, *, kept: bool) -> None:
        """Leaves the evidence so that it is judged the same again. In a kept run, the capture is still written to."""
        results, frozen = self.context.results, self.deciding.frozen
        if written := self.context.scenario.layout.files.get(names.ORACLE):
            has_templates = has_syntax((content := written.read_bytes()).decode(errors="replace"))
            (results / names.ORACLE).write_bytes(pretty(self.context.scenario.oracle) if has_templates else content)
        if not frozen or not frozen.path.exists():
            return
        own_file = self.rig.capture_file if frozen.path == self._capture else None
        if kept and own_file:
            smaller = frozen.without_skipped(results / names.LATE)
            self.judgements = [one._replace(frozen=smaller) if one.frozen is frozen else one for one in self.judgements]
            own_file.reopen()
        elif kept or (frozen.path != self._capture and self._capture.exists()):
            frozen.store(results / names.JUDGED, None if kept else results / names.LATE)
        else:
            (results / names.JUDGED).unlink(missing_ok=True)
            frozen.store(self._capture, results / names.LATE)

    def put_aside(self, directory: Path) -> EarlierRounds:
        """Moves its evidence there, to make way for the next round."""
        self.stop_following()
        self.store(kept=True)
        results, frozen = self.context.results, self.deciding.frozen
        for name in (*_EVIDENCE, fragments_file(self._capture).name):
            with suppress(FileNotFoundError):
                (results / name).rename(directory / name)
        if frozen and frozen.path == self._capture and self._capture.exists():
            (directory / names.JUDGED).unlink(missing_ok=True)
            frozen.store(directory / names.CAPTURE, directory / names.LATE)
        elif self._capture.exists():
            shutil.copyfile(self._capture, directory / names.CAPTURE)
        if self.rig.capture_file:
            self.rig.capture_file.close()
        # A container may have made it, as another user. The next round then reads on from its end.
        with suppress(PermissionError, FileNotFoundError):
            os.truncate(self._capture, 0)
        sent: Counter[str] = self.workload.ledger.sent if self.workload else self.earlier.sent
        return self.earlier.followed_by(directory, sent, self.marker_rows)
