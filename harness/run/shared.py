"""A stack that many Python tests use in turn, each in a round of its own."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.load.project import Project
from harness.model.errors import Refused, RunError
from harness.model.result import Result
from harness.owner import messages
from harness.owner.client import Handle
from harness.owner.reaper import reap_dead_runs
from harness.report.text import account
from harness.run.checks import load_checked
from harness.run.running import RunningScenario


class SharedScenario:
    """A stack whose service died is removed, so that one death does not fail every later test.

    What goes wrong while no test is running is kept for `close`.
    """

    def __init__(self, project: Project, scenario_id: str, new_directory: Callable[[], Path], invocation: str) -> None:
        self._project = project
        self._scenario = load_checked(project, scenario_id)
        self._new_directory = new_directory
        self._invocation = invocation
        self._stack: tuple[Handle, RunningScenario] | None = None
        self._failed_start: str | None = None
        self._between_tests: list[str] = []

    def begin_test(self) -> RunningScenario:
        self._between_tests += self.check()
        handle, earlier = self._stack or self._start()
        running = RunningScenario(handle, self._scenario)
        self._between_tests += running.follow(earlier)
        self._stack = handle, running
        return running

    def _start(self) -> tuple[Handle, RunningScenario]:
        if self._failed_start:
            raise RunError(self._failed_start)
        reap_dead_runs()
        handle = Handle.start(self._project, self._scenario, self._new_directory(), self._invocation, 1)
        self._stack = stack = handle, RunningScenario(handle, self._scenario)
        is_up = False
        try:
            is_up = all(phase.status == "passed" for phase in handle.ask(messages.Advance(("up",))).phases)
        finally:
            if not is_up:
                self._failed_start = account(self._remove(handle))
        if self._failed_start:
            raise RunError(self._failed_start)
        return stack

    def check(self) -> list[str]:
        """What has gone wrong since it was last asked."""
        if self._stack is None:
            return []
        (handle, running), found = self._stack, []
        try:
            found += running.new_misdeeds()
            handle.ask(messages.CheckHealth())
        except RunError as death:
            self._remove(handle)
            found.append(str(death))
            with suppress(Refused):
                found.append(running.last_words())
        return found

    def _remove(self, handle: Handle) -> Result:
        self._stack = None
        result = handle.drive(["down"], lambda _: None, keep=False).result
        self._between_tests += [trouble.message for trouble in result.troubles if trouble.phase in ("collect", "down")]
        return result

    def close(self) -> list[str]:
        """Removes the stack, and returns what went wrong while no test was running."""
        try:
            self._between_tests += self.check()
        finally:
            if self._stack:
                self._remove(self._stack[0])
        return [f"{self._scenario.id}, while no test was running: {text}" for text in self._between_tests]
