"""One workload and its verdict. Nothing in a round is reset: the next one replaces it."""

import asyncio
import os
import time
from collections.abc import Awaitable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from harness.declarative.records import Records
from harness.declarative.session import TestFindings, TestSession
from harness.lifecycle.rig import Rig
from harness.model.base import format_duration
from harness.model.progress import Observer
from harness.model.resources import TestPlan
from harness.model.result import Closing, Fault, OracleResult, Result, Status, Trouble, worst
from harness.model.scenario import Settle
from harness.protocols.calls import CallLog
from harness.store.layout import CALLS
from harness.store.masking import Masker
from harness.system.waiting import together

if TYPE_CHECKING:
    from harness.lifecycle.events import RoundEvents

_DRAIN_SECONDS, _LONGEST_DRAIN = 0.03, 2.0


class Findings(NamedTuple):
    """`masker` also knows the credentials that the round's calls and Tests showed."""

    tests: TestFindings
    masker: Masker
    closing: Closing
    oracle: OracleResult | None = None
    troubles: tuple[Trouble, ...] = ()
    faults: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        oracle = "failed" if self.oracle and not self.oracle.passed else "passed"
        troubles = [trouble.status for trouble in (*self.tests.troubles, *self.troubles)]
        return worst([oracle, *troubles, *(test.status for test in self.tests.tests)])

    def added_to(self, result: Result) -> Result:
        return replace(
            result,
            oracle=self.oracle,
            tests=self.tests.tests,
            suites=self.tests.suites,
            skipped=self.tests.skipped or UNSET,
            unused_fixtures=self.tests.unused_fixtures,
            troubles=[*self.troubles, *result.troubles, *self.tests.troubles],
            closing=self.closing,
            faults=list(self.faults),
            notes=[*result.notes, *self.notes],
        )


class Round:
    """`events` is the part that only a scenario has."""

    def __init__(self, rig: Rig, observe: Observer, test_jobs: int, events: "RoundEvents | None" = None) -> None:
        self.events = events
        self.is_used = False
        self._rig = rig
        self._observe = observe
        self._test_jobs = test_jobs
        self._began = time.time()
        self._log = rig.boundaries.journal.log = CallLog()
        self._session: TestSession | None = None

    @property
    def tests(self) -> TestSession:
        assert self._session
        return self._session

    def use_tests(self, plan: TestPlan, rule: Settle, variables: Mapping[str, str]) -> None:
        """A kept run's Tests may have been edited since they ran. They are then sent anew."""
        apis = self.events.context.scenario.openapi if self.events else {}
        if self._session and self._session.has_begun:
            if self._session.plan == plan and apis == (self.tests.openapi.apis if self.tests.openapi else {}):
                return
            self._log = self._rig.boundaries.journal.log = CallLog()
        boundaries = self._rig.boundaries
        self._session = TestSession(boundaries, self._log, plan, rule, variables, self._observe, self._test_jobs)
        if apis:
            from harness.declarative.conformance import Conformance

            self._session.openapi = Conformance(apis, boundaries.context, self._log)

    async def run_workload(self) -> None:
        if self.events:
            await self.events.run_workload(self.tests.run, self.tests.captured)
        await self.tests.run()

    async def verify(self, judge_rows: Awaitable[object] | None = None, *, only_tests_act: bool) -> None:
        """The Tests have run. `only_tests_act`: no script or event can cause a call any more."""
        if self.tests.openapi and self.events:
            self.tests.openapi.is_whole_run = not self.events.context.scenario.part
        if only_tests_act:
            self.tests.resume_last_test()
        since = self.tests.windows.last_response_at if only_tests_act else None
        await together(self.tests.watch(since or time.time()), *filter(None, [judge_rows]))

    def judge(self, masker: Masker) -> Findings:
        records, windows = Records(masker, self._rig.credentials), self.tests.windows
        tests = self.tests.judge(records)
        closing = Closing(tests_by_timing=tests.by_timing, call_window=windows.length if tests.by_timing else None)
        unchecked = self.tests.openapi.notes() if self.tests.openapi else []
        findings = Findings(tests, records.masker, closing, notes=(*self._advice(), *unchecked))
        return self._with_rows(findings)

    def _advice(self) -> list[str]:
        windows = self.tests.windows
        if windows.spent < max(3 * windows.length, (time.time() - self._began) / 2, 2):
            return []
        remedy = "put {{ unique }} in each Test's request and in its entries of `calls`, and no window is needed"
        return [f"{format_duration(windows.spent)} went on windows that tell the calls of Tests apart; {remedy}"]

    def _with_rows(self, findings: Findings) -> Findings:
        if not self.events:
            return findings
        judged = self.events.deciding
        return findings._replace(
            oracle=judged.oracle,
            troubles=tuple(filter(None, [judged.trouble])),
            faults=tuple(self.events.faults),
            closing=replace(findings.closing, paths=judged.paths, marked=judged.marked, row_window=judged.window),
        )

    @property
    def can_be_spoiled(self) -> bool:
        """Whether what comes in the stop could count."""
        return self.tests.counts_calls or bool(self.events and self.events.deciding.oracle)

    async def drain(self) -> None:
        """What was sent as the system ended may still lie in a socket."""
        file, deadline, seen = self._rig.capture_file, time.monotonic() + _LONGEST_DRAIN, None
        while time.monotonic() < deadline:
            before, seen = seen, (len(self._log.calls), self._log.body_bytes, file and file.path.stat().st_size)
            if before == seen:
                return
            await asyncio.sleep(_DRAIN_SECONDS)

    def judge_the_stop(self, findings: Findings, *, clean: bool) -> Findings:
        """Once the stack is gone."""
        records = Records(findings.masker, self._rig.credentials)
        tests = self.tests.judge_late_calls(findings.tests, records)
        if self.events:
            self.events.judge_late_rows()
        closing = replace(findings.closing, clean_stop=clean)
        return self._with_rows(findings._replace(tests=tests, masker=records.masker, closing=closing))

    def store_calls(self, directory: Path | None, masker: Masker) -> Masker:
        """Returns a masker that knows their credentials too."""
        records = Records(masker, self._rig.credentials)
        if calls := self._log.calls:
            with open(directory / CALLS if directory else os.devnull, "wb") as file:
                file.writelines(records.call_lines(calls))
        return records.masker
