"""Declarative tests and boundaries without a scenario."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import uvloop
from msgspec.structs import replace

from harness.declarative.session import TestSession
from harness.load.project import Project, settings_of
from harness.load.resources import plan_from_paths
from harness.model.base import Address
from harness.model.errors import Refused, RunError
from harness.model.progress import Observer, Progress
from harness.model.result import Result
from harness.model.scenario import Settle
from harness.model.verdict import conclude
from harness.report.files import make_room, write_reports
from harness.run.recording import Recorder
from harness.run.troubles import interruption, trouble_from
from harness.run.workspace import CA_FILE
from harness.store.masking import Masker
from harness.system.addresses import Addresses
from harness.system.state import new_id
from harness.system.warmup import import_meanwhile

StrPath = str | Path
DEFAULT_RESULTS = Path("harness-results")


class Standalone:
    def __init__(
        self, paths: Sequence[StrPath], environment: StrPath | None, results: Path | None, secrets: Sequence[str]
    ) -> None:
        self.project = Project.nearest()
        self.settings = settings_of(self.project)
        self.addresses = Addresses()
        self.results = results
        variables = {**os.environ, **self.settings.env}
        if unset := [name for name in secrets if not variables.get(name)]:
            raise Refused.because(f"the secret {unset[0]} is not set; export it")
        values = [variables.get(name, "") for name in (*secrets, *self.settings.github.secrets)]
        self.masker = Masker.random(values)
        with self.masker.refusals():
            self.plan = plan_from_paths(list(map(Path, paths)), Path(environment) if environment else None, variables)

    def session(self, rule: Settle, observe: Observer, jobs: int) -> TestSession:
        return TestSession(self.plan, self.settings, rule, self.addresses, observe, jobs=jobs)

    @asynccontextmanager
    async def serving(self, session: TestSession) -> AsyncIterator[dict[str, Address]]:
        """A name means nothing outside a stack, so such a boundary listens on loopback."""
        listeners, bound = [], {}
        try:
            if any(service.tls for service in self.plan.services):
                (directory := self.results or DEFAULT_RESULTS).mkdir(parents=True, exist_ok=True)
                session.create_authority(directory / CA_FILE)
            for service, listener in await session.boundaries():
                address = service.offered_at
                listeners.append(listener)
                bound[service.id] = address if address.is_literal else Address("127.0.0.1", address.port)
                await listener.start([bound[service.id]])
                self.addresses.offered[address] = bound[service.id]
            yield bound
        finally:
            for listener in listeners:
                await listener.stop()
            await session.close()


def _on_signals(handle: Callable[[int], None]) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, handle, number)


def run_tests(
    paths: Sequence[StrPath],
    environment: StrPath | None = None,
    *,
    jobs: int = 1,
    results_dir: StrPath | None = None,
    quiet: float = Settle().quiet,
    deadline: float = Settle().deadline,
    secrets: Sequence[str] = (),
) -> Result:
    """Runs Test and TestSuite files, or folders of them. `secrets` names variables whose values are masked."""
    directory = Path(results_dir) if results_dir else None
    if quiet >= deadline:
        raise Refused.because("quiet must be shorter than the deadline, or the wait could never end")
    import_meanwhile("aiohttp")
    if directory:
        make_room(directory)
    alone = Standalone(paths, environment, directory, secrets)
    if not alone.plan.tests:
        raise Refused.because(f"there is no Test in {', '.join(map(str, paths))}, so nothing would be checked")
    name = alone.plan.suites[0][0].name if len(alone.plan.suites) == 1 else "tests"
    result = Result(scenario=name, id=new_id(), started_at=time.time())
    with Recorder.of(alone.project) as recorder:

        def observe(event: Progress) -> None:
            recorder.progress(result.id, event)

        session = alone.session(Settle(quiet, deadline), observe, jobs)
        recorder.running(result.id, "run", name)
        try:
            result = uvloop.run(_run(alone, session, result))
        except Refused:
            recorder.withdraw(result.id)
            raise
        recorder.finished(result.id, "run", result, alone.plan, alone.masker.secrets)
        if directory:
            write_reports(result, directory)
    return result


async def _run(alone: Standalone, session: TestSession, result: Result) -> Result:
    signals: list[int] = []

    async def work() -> None:
        async with alone.serving(session):
            await session.run()
            await session.settle()

    def stop(number: int) -> None:
        signals.append(number)
        task.cancel()

    task = asyncio.create_task(work())
    _on_signals(stop)
    troubles = []
    try:
        await task
    except asyncio.CancelledError:
        troubles = [interruption(signals[0] if signals else signal.SIGINT, None)]
    except (RunError, OSError) as error:
        troubles = [trouble_from(error, None)]
    result = session.judged(replace(result, troubles=alone.masker.within(troubles)), alone.masker)
    return conclude(replace(result, seconds=round(time.time() - result.started_at, 3)))


def serve(environment: StrPath, say: Callable[[str], None], results: Path | None, secrets: Sequence[str] = ()) -> None:
    """Until a signal. Nothing is judged, so calls are not kept."""
    alone = Standalone([], environment, results, secrets)

    async def main() -> None:
        session, stopped = alone.session(Settle(), lambda _: None, 1), asyncio.Event()
        session.journal.on_miss = lambda call: say(f"miss: {session.miss_text(call, alone.masker)}")
        _on_signals(lambda _: stopped.set())
        async with alone.serving(session) as bound:
            for service in alone.plan.services:
                trust = f", TLS from {(results or DEFAULT_RESULTS) / CA_FILE}" if service.tls else ""
                say(f"{service.id}: {service.mode} {service.kind} at {bound[service.id]}{trust}")
            say("ready")
            while not stopped.is_set():
                await asyncio.sleep(0.1)
                if session.journal.total > 100_000 or session.journal.body_bytes > 64 << 20:
                    session.journal.forget()

    uvloop.run(main())
