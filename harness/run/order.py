"""What an owner is given, and what comes back."""

from dataclasses import dataclass
from pathlib import Path

from harness.load.scenario import Scenario
from harness.model.result import Result
from harness.model.settings import Settings
from harness.system.state import RunFiles


@dataclass(frozen=True)
class Order:
    scenario: Scenario
    settings: Settings
    files: RunFiles
    invocation: str | None
    test_jobs: int


@dataclass(frozen=True)
class Outcome:
    """`phases` are those that were asked for, if not all."""

    result: Result
    directory: Path
    kept: bool = False
    phases: tuple[str, ...] = ()

    @property
    def has_verdict(self) -> bool:
        """A part of a run that went well, and was not asked to verify, has none."""
        spoiled = any(trouble.phase in (None, *self.phases) for trouble in self.result.troubles)
        spoiled |= "run_workload" in self.phases and any(test.status != "passed" for test in self.result.tests)
        return not self.phases or "verify" in self.phases or spoiled

    @property
    def exit_code(self) -> int:
        return self.result.exit_code if self.has_verdict else 0
