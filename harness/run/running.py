"""A scenario that is up, for Python code to work with."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.evidence.follow import Follower
from harness.evidence.rows import Row, decode_lines
from harness.load.fixture import read_fixture
from harness.load.project import Project
from harness.load.scenario import Scenario
from harness.model.base import Address, argv
from harness.model.errors import Refused, RunError
from harness.model.result import CallRecord, Result
from harness.model.scenario import MAIN_PHASES
from harness.owner import messages
from harness.owner.client import Handle
from harness.owner.reaper import reap_dead_runs
from harness.report.blocks import service_blocks
from harness.report.text import account, render_blocks
from harness.run.checks import load_checked
from harness.store.layout import CAPTURE, RESULT
from harness.store.results import read_result
from harness.system.output import Output
from harness.system.state import new_id

if TYPE_CHECKING:
    import httpx


class RunningScenario:
    """As one test has it."""

    def __init__(self, handle: Handle, scenario: Scenario) -> None:
        self.id = scenario.id
        self.results_dir = handle.directory
        self._handle = handle
        self._rule = scenario.layout.settings.settle
        self._scenario = scenario
        self._test = os.urandom(16).hex()
        self._rows_start = 0
        self._clients = ExitStack()
        # Each misdeed that is known, and whether it has been reported.
        self._misdeeds: dict[str, bool] = {}

    def follow(self, earlier: "RunningScenario") -> list[str]:
        """Begins a round of its own. Returns what the earlier test's round had left to report."""
        found, self._rows_start = self._handle.ask(messages.NextTest(earlier._test, self._test))
        return earlier._unreported(found)

    def new_misdeeds(self) -> list[str]:
        """Fixture misses and OpenAPI breaches, each only once."""
        return self._unreported(self._handle.ask(messages.ListMisdeeds(self._test)))

    def _unreported(self, found: list[str]) -> list[str]:
        new = [text for text in dict.fromkeys((*self._misdeeds, *found)) if not self._misdeeds.get(text)]
        self._misdeeds |= dict.fromkeys(new, True)
        return new

    def close_clients(self) -> None:
        self._clients.close()

    @property
    def env(self) -> dict[str, str]:
        """What its scripts would get."""
        return self._handle.ask(messages.ListVariables())

    def address(self, name: str, port: int) -> Address:
        """Where this machine reaches a service, sink or boundary. As text it is `host:port`."""
        return self._handle.ask(messages.Locate(name.lower(), port))

    def client(self, service: str, port: int, **options: Any) -> "httpx.Client":
        """It sends this test's id, and is closed when the test ends. `options` are those of `httpx.Client`."""
        import httpx

        # A proxy that the caller's variables name could not reach the stack.
        options = {"base_url": f"http://{self.address(service, port)}", "timeout": 30, "trust_env": False, **options}
        client = self._clients.enter_context(httpx.Client(**options))
        for name, value in self._handle.ask(messages.NameTest(self._test)).items():
            client.headers.setdefault(name, value)
        return client

    def mock(
        self, service_id: str, *, when: Mapping[str, Any], then: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        """Adds a fixture for this test, which is tried before the Environment's. `options`: times, delay, fault."""
        written = {"when": when, **({} if then is None else {"then": then}), **options}
        self._handle.ask(messages.AddFixture(self._test, service_id, read_fixture(written, self._scenario.env)))

    def exec(self, service: str, command: str | Sequence[str]) -> Output:
        """Returns `exit_code`, `stdout` and `stderr`. Text runs in a shell."""
        words = argv(command if isinstance(command, str) else tuple(command))
        return self._handle.ask(messages.Execute(service, words))

    def calls(self, service_id: str | None = None, *, at_least: int = 0) -> list[CallRecord]:
        """Under the waiting rule: until there are `at_least` so many, and then for quiet."""
        return self._settled(
            lambda: [c for c in self._handle.ask(messages.ListCalls()) if service_id in (None, c.service_id)], at_least
        )

    def rows(self, *, at_least: int = 0) -> list[Row]:
        """The captured rows, under the waiting rule."""
        follower, rows = Follower(self.results_dir / CAPTURE, self._rows_start), []

        def read() -> list[Row]:
            for lines in follower.batches():
                rows.extend(decode_lines(lines, 1)[0])
            return rows

        try:
            return self._settled(read, at_least)
        finally:
            follower.close()

    def _settled(self, read: Any, at_least: int) -> list[Any]:
        import asyncio

        from harness.system.waiting import settle

        found: list[Any] = []

        async def look() -> tuple[bool, int]:
            found[:] = read()
            return len(found) >= at_least, len(found)

        asyncio.run(settle(look, self._rule.window(), self._rule.deadline))
        return found

    def last_words(self) -> str:
        """Once it is down: the end of each service's log, and where the rest is."""
        services = service_blocks(read_result(self.results_dir / RESULT), logs=True)
        return f"{render_blocks(services)}\nEvidence: {self.results_dir}".strip()

    def run_phases(self, *phases: str) -> Result:
        """`run_workload`, `verify` or both. The result is that of the run so far."""
        if phases not in (("run_workload",), ("verify",), ("run_workload", "verify")):
            raise Refused.because("give run_workload, verify, or both in that order")
        # A second workload begins a round, which knows neither the calls so far nor this test.
        self._misdeeds = dict.fromkeys(self._handle.ask(messages.ListMisdeeds(self._test)), False) | self._misdeeds
        result = self._handle.ask(messages.Advance(tuple(name for name in MAIN_PHASES if name in phases)))
        self._handle.ask(messages.NameTest(self._test))
        return result


@contextmanager
def start_scenario(
    scenario_id: str, *, repo_root: str | Path | None = None, results_dir: str | Path | None = None
) -> Iterator[RunningScenario]:
    """Runs `up`, and at the end `collect` and `down`. Raises RunError if a service died or a mock had no fixture."""
    project = Project.find(repo_root)
    scenario = load_checked(project, scenario_id)
    reap_dead_runs()
    directory = Path(results_dir) if results_dir else project.results / scenario_id
    handle = Handle.start(project, scenario, directory, new_id(), 1)
    running = RunningScenario(handle, scenario)
    try:
        failed = any(phase.status != "passed" for phase in handle.ask(messages.Advance(("up",))).phases)
        if not failed:
            yield running
            handle.ask(messages.CheckHealth())
            if misdeeds := running.new_misdeeds():
                raise RunError("\n".join(misdeeds))
    finally:
        running.close_clients()
        outcome = handle.drive(["down"], lambda _: None, keep=False)
    if failed or outcome.has_verdict:
        raise RunError(account(outcome.result))
