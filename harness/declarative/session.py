"""One Environment with its Tests, from the boundaries' start to the judged executions."""

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness import extensions
from harness.declarative.provider import Provider
from harness.declarative.records import call_record, state_of, suite_execution, test_execution
from harness.declarative.runner import MAX_DEVIATIONS, Bench, Runner, awaits_calls, is_red, never_quiet
from harness.declarative.scheduler import Scheduler
from harness.declarative.trial import Trial
from harness.model.base import format_duration, plural
from harness.model.errors import RunError
from harness.model.progress import Observer, Progress
from harness.model.resources import Service, TestPlan
from harness.model.result import CallRecord, Result, TestExecution, Trouble
from harness.model.scenario import Settle
from harness.model.settings import Settings
from harness.protocols.driver import Driver, Surroundings
from harness.protocols.journal import EXECUTION_HEADER, Call, Journal
from harness.protocols.tls import Authority
from harness.store.masking import Masker
from harness.store.redaction import Redactor
from harness.system.addresses import Addresses
from harness.system.listener import Listener
from harness.system.output import Output
from harness.system.state import new_id
from harness.system.waiting import settle

Execute = Callable[[str, Sequence[str]], Awaitable[Output]]
# Each is searched for in every log.
_MAX_CREDENTIALS = 200


def _protocols(plan: TestPlan) -> set[str]:
    requested = {step.request.protocol for test in plan.tests for step in test.spec.all_steps}
    return requested | {service.kind for service in plan.services}


def check_plan(plan: TestPlan, settings: Settings) -> None:
    """What only a protocol can tell, such as whether a proto compiles. Nothing is started."""
    surroundings = Surroundings(plan, settings, Journal(), Addresses())
    for name in sorted(_protocols(plan) - {"http", "exec"}):
        extensions.find("protocols", name)(surroundings).check()


class TestSession:
    def __init__(
        self,
        plan: TestPlan,
        settings: Settings,
        rule: Settle,
        addresses: Addresses,
        observe: Observer,
        *,
        jobs: int = 1,
        execute: Execute | None = None,
    ) -> None:
        self.journal = Journal(parallel=jobs > 1 and len(plan.tests) > 1)
        self.credentials: set[str] = set()
        self._around = Surroundings(plan, settings, self.journal, addresses, None, execute)
        self._rule = rule
        self._observe = observe
        self._jobs = jobs
        self._drivers: dict[str, Driver] = {}
        self._trials: dict[str, Trial] = {}
        self._suite_ids: list[str] = []
        self._troubles: list[Trouble] = []

    def create_authority(self, certificate_file: Path) -> bool:
        """Only if a service asks for TLS."""
        if any(service.tls for service in self._around.plan.services):
            self._around.authority = Authority(certificate_file)
        return self._around.authority is not None

    async def boundaries(self) -> list[tuple[Service, Listener]]:
        await self._load_drivers()
        provider: Provider = extensions.find("providers", self._around.settings.provider)()
        return [
            (service, provider.boundary(service, self._drivers[service.kind])) for service in self._around.plan.services
        ]

    async def _load_drivers(self) -> None:
        for name in sorted(_protocols(self._around.plan) - set(self._drivers)):
            driver: Driver = extensions.find("protocols", name)(self._around)
            driver.check()
            await driver.prepare()
            self._drivers[name] = driver

    def start_over(self, plan: TestPlan, rule: Settle) -> None:
        """For a kept run. Its Tests may have been edited, but its boundaries stay."""
        self._around.plan, self._rule = plan, rule
        if self._trials:
            self.journal.forget()
        self._trials, self._troubles = {}, []

    def _schedule(self) -> None:
        plan = self._around.plan
        self._trials = {test.name: Trial(test) for test in plan.tests}
        self._suite_ids = [new_id() for _ in plan.suites]
        for trial in self._trials.values():
            self._observe(Progress("test", trial.test.name, "scheduled", id=trial.id))
        for (suite, _), suite_id in zip(plan.suites, self._suite_ids, strict=True):
            self._observe(Progress("testsuite", suite.name, "running", id=suite_id))

    async def run(self, names: Collection[str] | None = None) -> None:
        """The named Tests, or all that have not run yet."""
        plan, settings = self._around.plan, self._around.settings
        if not self._trials:
            self._schedule()
        if names is None:
            trials = [trial for trial in self._trials.values() if trial.started_at is None]
        else:
            trials = [self._trial_for(name) for name in names]
        if not trials:
            return
        await self._load_drivers()
        for driver in self._drivers.values():
            await driver.connect()
        expects_calls = any(step.expect.concerns_calls for test in plan.tests for step in test.spec.all_steps)
        services = {service.id: service for service in plan.services}
        bench = Bench(self._drivers, services, self.journal, self._rule, expects_calls and not self.journal.parallel)
        runner: Runner = extensions.find("runners", settings.runner)(bench)
        scheduler: Scheduler = extensions.find("schedulers", settings.scheduler)()

        async def execute(trial: Trial) -> None:
            trial.started_at = time.time()
            self._observe(Progress("test", trial.test.name, "running", id=trial.id))
            try:
                await runner.run(trial)
            except RunError as error:
                trial.error = trial.error or str(error)
            finally:
                self.journal.running = None
            trial.finished_at = time.time()

        await scheduler.run(trials, execute, self._jobs)

    def _trial_for(self, name: str) -> Trial:
        """A workload may run a Test more than once, and each time counts."""
        trial = self._trials[name]
        if trial.started_at is not None:
            trial = Trial(trial.test)
            self._trials[trial.id] = trial
        return trial

    async def settle(self) -> None:
        journal = self.journal
        # One at a time, each test has had its wait already.
        waiting = list(self._trials.values()) if journal.parallel else []

        async def look() -> tuple[bool, int]:
            waiting[:] = [trial for trial in waiting if awaits_calls(trial, journal) and not is_red(trial, journal)]
            return not waiting or bool(self._untagged()), journal.total

        quiet_already = time.time() - journal.last_activity >= self._rule.quiet
        if self._around.plan.services and not ((await look())[0] and quiet_already):
            # Steady calls that no test counts, such as a heartbeat, are no reason for an error.
            counted = journal.parallel and any(trial.open_calls for trial in self._trials.values())
            rule = self._rule if counted else Settle(self._rule.quiet, self._rule.quiet * 4 + 0.001)
            if await settle(look, rule) == "restless" and counted:
                self._troubles.append(Trouble(never_quiet(rule), "verify"))

    def _untagged(self) -> list[Call]:
        starts = [trial.started_at for trial in self._trials.values() if trial.started_at]
        began = min(starts, default=None) if self.journal.parallel and self.journal.unattributed else None
        return [call for call in self.journal.unattributed if call.at >= began] if began else []

    def judged(self, result: Result, masker: Masker) -> Result:
        """`result` with the executions, as they stand now."""
        untagged = self._untagged()
        tests = [self._judge(trial, untagged, masker) for trial in self._trials.values()]
        suites = [
            suite_execution(suite_id, suite, [test for test in tests if test.test_name in chosen])
            for (suite, names), suite_id in zip(self._around.plan.suites, self._suite_ids, strict=False)
            for chosen in [set(names)]
        ]
        unused = [name for table in self._around.fixture_tables for name in table.unused()]
        if not tests:
            unused = []
        elif len(unused) > 50:
            unused[50:] = [f"and {len(unused) - 50} more"]
        troubles = [*result.troubles, *self._troubles, *self.journal_troubles(masker)]
        return replace(result, tests=tests, suites=suites, unused_fixtures=unused, troubles=troubles)

    @property
    def has_run(self) -> bool:
        return bool(self._trials) and all(trial.finished_at for trial in self._trials.values())

    def statuses(self) -> list[str]:
        """As `judged` would find them, without making the records."""
        untagged = self._untagged()
        return [state_of(self._closed(trial, untagged)) for trial in self._trials.values()]

    def journal_troubles(self, masker: Masker) -> list[Trouble]:
        troubles = []
        if misses := [call for call in self.journal.unattributed if call.miss]:
            more = f" (and {plural(len(misses) - 1, 'more call')})" if misses[1:] else ""
            troubles.append(
                Trouble(f"outside any test, {self.miss_text(misses[0], masker)}{more}", "verify", status="failed")
            )
        if self.journal.overflowed:
            troubles.append(
                Trouble("the boundaries saw more than 1,000,000 calls or 1 GiB, so not all were kept", "verify")
            )
        return troubles

    def miss_text(self, call: Call, masker: Masker) -> str:
        assert call.miss
        redactor = Redactor(masker)
        call_record(call, redactor)
        return str(redactor.everywhere(redactor.deviation(call.miss).message))

    def _closed(self, running: Trial, untagged: list[Call]) -> Trial:
        trial, calls = Trial(**vars(running)), self.journal.by_test.get(running.id, [])
        misses = list({call.miss.message: call.miss for call in calls if call.miss}.values())
        late = list(trial.open_calls.deviations(calls)) if trial.open_calls and not trial.error else []
        if late and trial.waited_out:
            waited = f"; waited {format_duration(self._rule.deadline)} (settle.deadline)"
            late[0] = replace(late[0], message=late[0].message + waited)
        trial.deviations = [*misses, *trial.deviations, *late][:MAX_DEVIATIONS]
        if trial.started_at is None or trial.finished_at is None:
            trial.error = "the run ended before this test did"
        elif untagged and untagged[-1].at >= trial.started_at:
            call = untagged[-1]
            trial.error = trial.error or (
                f"{call.service_id} got {call.request.summary} without {EXECUTION_HEADER} or a test's traceparent, "
                "so it could belong to this test; have the application forward one, or run with --jobs 1"
            )
        return trial

    def _judge(self, running: Trial, untagged: list[Call], masker: Masker) -> TestExecution:
        redactor, calls = Redactor(masker), self.journal.by_test.get(running.id, [])
        execution = test_execution(self._closed(running, untagged), calls, redactor)
        if len(self.credentials) < _MAX_CREDENTIALS:
            self.credentials |= redactor.learned
        return execution

    def calls(self, masker: Masker) -> list[CallRecord]:
        every = sorted(
            [*self.journal.unattributed, *(c for calls in self.journal.by_test.values() for c in calls)],
            key=lambda c: c.at,
        )
        return masker.within([call_record(call, Redactor(masker)) for call in every])

    async def close(self) -> None:
        for driver in self._drivers.values():
            await driver.close()
