"""Declarative tests and boundaries without a scenario."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from msgspec.structs import replace

from harness.declarative.records import Records
from harness.lifecycle.rig import Rig
from harness.lifecycle.round import Round
from harness.lifecycle.troubles import Interrupted, trouble_from
from harness.load.project import Project, settings_of
from harness.load.resources import plan_from_paths
from harness.load.variables import Variables
from harness.model.errors import Refused, RunError
from harness.model.result import Result
from harness.model.scenario import Settle
from harness.model.verdict import conclude
from harness.protocols.calls import CallLog
from harness.report.files import make_room, make_untracked, write_reports
from harness.run.recording import Recorder
from harness.store.layout import CA_FILE, CALLS, STANDALONE_RESULTS
from harness.store.masking import Masker
from harness.store.ownership import require_ours
from harness.store.scrubbing import scrub
from harness.system.failures import allow_many_connections, catch_background_failures
from harness.system.signals import taking_signals
from harness.system.state import new_id
from harness.system.warmup import importing_meanwhile

StrPath = str | Path
DEFAULT_RESULTS = Path(STANDALONE_RESULTS)


class _Inputs:
    def __init__(self, paths: Sequence[StrPath], environment: StrPath | None, secrets: Sequence[str]) -> None:
        self.project = Project.nearest()
        self.settings = settings_of(self.project)
        self.variables = self.project.variables(to_run=True) if self.project else Variables.of_caller()
        known = self.variables.values
        if unset := [name for name in secrets if not known.get(name)]:
            raise Refused.because(f"the secret {unset[0]} is not set; export it")
        self.masker = Masker.random(known.get(name, "") for name in (*secrets, *self.settings.github.secrets))
        with self.masker.refusals():
            self.plan = plan_from_paths(
                list(map(Path, paths)), Path(environment) if environment else None, self.variables
            )

    @asynccontextmanager
    async def started(self, rig: Rig, results: Path | None) -> AsyncIterator[None]:
        try:
            if rig.boundaries.needs_authority:
                require_ours(results or DEFAULT_RESULTS, [CA_FILE], "--results-dir")
                make_untracked(results or DEFAULT_RESULTS)
            await rig.start((results or DEFAULT_RESULTS) / CA_FILE)
            yield
        finally:
            await rig.close()


def run_tests(
    paths: Sequence[StrPath],
    environment: StrPath | None = None,
    *,
    jobs: int = 1,
    results_dir: StrPath | None = None,
    quiet: float | None = None,
    deadline: float = Settle().deadline,
    secrets: Sequence[str] = (),
) -> Result:
    """Runs Test and TestSuite files, or folders of them. `secrets` names variables whose values are masked."""
    result = run_and_record(paths, environment, jobs, results_dir, quiet, deadline, secrets)
    # The caller is a program of its own, and it too was told to stop.
    for number in filter(None, (trouble.signal for trouble in result.troubles)):
        signal.raise_signal(number)
    return result


def run_and_record(
    paths: Sequence[StrPath],
    environment: StrPath | None,
    jobs: int,
    results_dir: StrPath | None,
    quiet: float | None,
    deadline: float,
    secrets: Sequence[str],
) -> Result:
    directory = Path(results_dir) if results_dir else None
    if directory:
        make_room(directory, CALLS)
    if quiet is not None and quiet >= deadline:
        raise Refused.because("quiet must be shorter than the deadline, or the wait could never end")
    with importing_meanwhile("aiohttp"):
        inputs = _Inputs(paths, environment, secrets)
    if inputs.plan.skipped and not inputs.plan.tests:
        raise Refused.because("every Test is skipped, so nothing would be checked; remove a `skip`")
    if not inputs.plan.tests:
        raise Refused.because(f"there is no Test in {', '.join(map(str, paths))}, so nothing would be checked")
    name = inputs.plan.suites[0][0].name if len(inputs.plan.suites) == 1 else "tests"
    result = Result(scenario=name, id=new_id(), started_at=time.time())
    with Recorder.of(inputs.project) as recorder:
        rig = Rig(inputs.plan, inputs.settings)
        only = Round(rig, partial(recorder.progress, result.id), jobs)
        only.use_tests(inputs.plan, Settle(quiet, deadline), inputs.variables.values)

        async def work() -> None:
            async with inputs.started(rig, directory):
                await only.run_workload()
                await only.verify(only_tests_act=True)

        recorder.running(result.id, "run", name)
        try:
            _run_until_signal(work)
        except Refused:
            recorder.withdraw(result.id)
            raise
        except (RunError, OSError, Interrupted) as error:
            result = replace(result, troubles=[trouble_from(error, None)])
        findings = only.judge(inputs.masker)
        masker = only.store_calls(directory, findings.masker)
        result = replace(findings.added_to(result), seconds=round(time.time() - result.started_at, 3))
        result = conclude(masker.within(result))
        recorder.finished(result.id, "run", result, inputs.plan, inputs.masker.secrets)
        if directory:
            scrub(masker, [directory / CALLS], directory)
            write_reports(result, directory)
    return result


def _run_until_signal(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Raises Interrupted. The caller's own handlers are back afterwards."""
    causes: list[Exception] = []

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work())

        def stop(cause: Exception) -> None:
            causes.append(cause)
            loop.call_soon_threadsafe(task.cancel)

        catch_background_failures(stop)
        with taking_signals(lambda number: stop(Interrupted(number))), suppress(asyncio.CancelledError):
            await task

    allow_many_connections()
    uvloop.run(main())
    if causes:
        raise causes[0]


def serve(environment: StrPath, say: Callable[[str], None], results: Path | None, secrets: Sequence[str] = ()) -> None:
    """Until a signal. Nothing is judged, so calls are not kept."""
    inputs = _Inputs([], environment, secrets)
    rig = Rig(inputs.plan, inputs.settings)
    journal = rig.boundaries.journal
    journal.on_miss = lambda call: say(f"miss: {Records(inputs.masker, rig.credentials).miss_text(call)}")

    async def work() -> None:
        async with inputs.started(rig, results):
            for service in inputs.plan.services:
                trust = f", TLS from {(results or DEFAULT_RESULTS) / CA_FILE}" if service.tls else ""
                say(f"{service.id}: {service.mode} {service.kind} at {rig.local_address(service.offered_at)}{trust}")
            say("ready")
            while True:
                await asyncio.sleep(0.1)
                journal.log = CallLog(journal.log.answers)

    with suppress(Interrupted):
        _run_until_signal(work)
