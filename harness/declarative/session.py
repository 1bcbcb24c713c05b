"""One round's Tests, from their start to the judged executions."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from harness import extensions
from harness.declarative.boundaries import Boundaries
from harness.declarative.records import Records, suite_execution
from harness.declarative.runner import Runner, TestContext
from harness.declarative.scheduler import Scheduler
from harness.declarative.trial import Trial
from harness.declarative.verdicts import call_troubles, closed, exceeded_late, rests_on_timing
from harness.declarative.windows import Windows, is_named, needs_windows
from harness.model.errors import RunError
from harness.model.progress import Observer, Progress
from harness.model.resources import Test, TestPlan
from harness.model.result import TestExecution, TestSuiteExecution, Trouble
from harness.model.scenario import Settle
from harness.model.template import templates_in
from harness.protocols.calls import SET_ASIDE, Call, CallLog
from harness.system.state import new_id

if TYPE_CHECKING:
    from harness.declarative.conformance import Conformance

_MOST_UNUSED = 50


class TestFindings(NamedTuple):
    tests: list[TestExecution]
    suites: list[TestSuiteExecution]
    troubles: list[Trouble]
    unused_fixtures: list[str]
    by_timing: int
    skipped: dict[str, str]


class TestSession:
    def __init__(
        self,
        boundaries: Boundaries,
        log: CallLog,
        plan: TestPlan,
        rule: Settle,
        variables: Mapping[str, str],
        observe: Observer,
        jobs: int,
    ) -> None:
        self.plan = plan
        self.windows = Windows(log, rule, parallel=jobs > 1 and len(plan.tests) > 1)
        self.openapi: Conformance | None = None
        self._boundaries = boundaries
        self._log = log
        self.captured: dict[str, Any] = {}
        self.windows.on_wait = lambda trial, what: observe(Progress("test", f"{trial.test.name}: {what}"))
        self._first: Trial | None = None
        self._variables = variables
        self._observe = observe
        self._jobs = jobs
        self._trials: dict[str, Trial] = {}
        self._suite_ids: list[str] = []
        self._last: Trial | None = None
        self._judged: list[Trial] = []
        self._judged_at = 0.0
        # An anonymous call belongs to the running test, so parallel steps of a workload must not run two at once.
        self._turn = asyncio.Lock()

    @property
    def has_begun(self) -> bool:
        return bool(self._trials)

    @property
    def has_run(self) -> bool:
        return self.has_begun and all(trial.finished_at for trial in self._trials.values())

    @property
    def is_red(self) -> bool:
        return any(trial.deviations or trial.error or trial.waited_out for trial in self._trials.values())

    @property
    def counts_calls(self) -> bool:
        return any(trial.open_calls and trial.open_calls.has_counts for trial in self._trials.values())

    def _schedule(self) -> None:
        self._trials = {test.name: Trial(test) for test in self.plan.tests}
        self._suite_ids = [new_id() for _ in self.plan.suites]
        for trial in self._trials.values():
            self._observe(Progress("test", trial.test.name, "scheduled", id=trial.id))
        for (suite, _), suite_id in zip(self.plan.suites, self._suite_ids, strict=True):
            self._observe(Progress("testsuite", suite.name, "running", id=suite_id))

    def _trial_for(self, name: str) -> Trial:
        """A workload may run a Test more than once, and each time counts."""
        trial = self._trials[name]
        if trial.started_at is not None:
            trial = Trial(trial.test)
            self._trials[trial.id] = trial
        return trial

    async def set_up(self) -> None:
        """`before_all`, once. Nothing can be judged without it."""
        if self.plan.before_all and self._first is None:
            self._first = Trial(self.plan.before_all)
            await self._run([self._first])
            self.captured |= self._first.captured
        if self._first and ((first := closed(self._first, self.windows)).error or first.deviations):
            raise RunError(f"before_all failed: {first.error or first.deviations[0].message}")

    async def run(self, names: Collection[str] | None = None) -> None:
        """The named Tests, or all that have not run yet."""
        async with self._turn:
            await self.set_up()
            if not self._trials:
                self._schedule()
            waiting = [trial for trial in self._trials.values() if trial.started_at is None]
            if trials := waiting if names is None else list(map(self._trial_for, names)):
                await self._run(trials)

    async def _run(self, trials: list[Trial]) -> None:
        boundaries, windows = self._boundaries, self.windows
        drivers, settings = await boundaries.drivers_for(self.plan), boundaries.context.settings
        for driver in drivers.values():
            await driver.connect()
        drivers = self.openapi.watching(drivers) if self.openapi else drivers
        services = {service.id: service for service in self.plan.services}
        values = {"env": dict(self._variables), **self.captured}
        tables = {table.service_id: table for table in boundaries.context.fixture_tables}
        has_logs = boundaries.context.execute is not None
        context = TestContext(drivers, services, boundaries.journal, windows.rule, windows, values, tables, has_logs)
        runner: Runner = extensions.find("runners", settings.runner)(context)
        scheduler: Scheduler = extensions.find("schedulers", settings.scheduler)()

        async def execute(trial: Trial) -> None:
            if self._last and needs_windows(trial.test):
                await windows.separate(windows.last_response_at, _could_match(trial.test, context))
            self._last, trial.started_at = trial, time.time()
            self._log.by_test.setdefault(trial.id, [])
            self._observe(Progress("test", trial.test.name, "running", id="" if trial is self._first else trial.id))
            try:
                await runner.run(trial)
            except RunError as error:
                trial.error = trial.error or str(error)
            trial.finished_at = trial.finished_at or time.time()

        try:
            await scheduler.run(trials, execute, self._jobs)
        finally:
            self._log.running = None

    def resume_last_test(self) -> None:
        """For when nothing else acts on the system any more, so that an anonymous call can only be that Test's."""
        self._log.running = self._last.id if self._last and not self.windows.parallel else None

    async def watch(self, since: float) -> None:
        """Once, at the end, for calls too many and calls without a fixture."""
        if self.plan.services:
            await self.windows.watch(since, lambda call: bool(call.named_by) and call.tests != (SET_ASIDE,))

    def judge(self, records: Records) -> TestFindings:
        self._judged = [closed(trial, self.windows) for trial in self._trials.values()]
        # It is no Test of the system, and so is shown only if it is red.
        first = [closed(self._first, self.windows)] if self._first else []
        if self.openapi:
            first, self._judged = ([*map(self.openapi.applied, trials)] for trials in (first, self._judged))
        self._judged[:0] = [trial for trial in first if trial.error or trial.deviations]
        self._judged_at = time.time()
        unused = [name for table in self._boundaries.context.fixture_tables for name in table.unused()]
        if len(unused) > _MOST_UNUSED:
            unused[_MOST_UNUSED:] = [f"and {len(unused) - _MOST_UNUSED} more"]
        tests = [records.execution(trial, self._log.by_test.get(trial.id, [])) for trial in self._judged]
        by_timing = sum(rests_on_timing(trial, self.windows) for trial in self._judged)
        skipped = {test.name: test.spec.skip or "" for test in self.plan.skipped}
        troubles = call_troubles(self._log, records)
        troubles += self.openapi.troubles(self._judged, records) if self.openapi else []
        return TestFindings(tests, self._suites(tests), troubles, unused if tests else [], by_timing, skipped)

    def judge_late_calls(self, findings: TestFindings, records: Records) -> TestFindings:
        """What came since `judge` can turn a green Test red, and never a red one green."""
        late = {call for call in self._log.calls if call.grew_at >= self._judged_at}
        tests = list(findings.tests)
        for index, trial in enumerate(self._judged if late else ()):
            calls = self._log.by_test.get(trial.id, [])
            if tests[index].status == "passed" and (red := exceeded_late(trial, calls, late)):
                tests[index] = records.execution(red, calls)
        return findings._replace(tests=tests, suites=self._suites(tests))

    def _suites(self, tests: list[TestExecution]) -> list[TestSuiteExecution]:
        return [
            suite_execution(suite_id, suite, [test for test in tests if test.test_name in chosen])
            for (suite, names), suite_id in zip(self.plan.suites, self._suite_ids, strict=False)
            for chosen in [set(names)]
        ]


def _could_match(test: Test, context: TestContext) -> Callable[[Call], bool]:
    """Whether a call could count for a Test that has not begun. An entry with a template takes any at its boundary."""
    entries = [entry for step in test.spec.all_steps for entry in step.expect.calls if not is_named(entry, step)]

    def could(call: Call) -> bool:
        for entry in (entry for entry in entries if entry.service_id == call.service_id):
            if templates_in(entry):
                return True
            with suppress(RunError):
                check = context.drivers[entry.protocol].call_check(context.services[entry.service_id], entry.part)
                if next(check(call.request), None) is None:
                    return True
        return False

    return could
