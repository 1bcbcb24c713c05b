"""What a run is given."""

from dataclasses import dataclass

from harness.load.scenario import Scenario
from harness.model.settings import Settings
from harness.system.state import RunFiles


@dataclass(frozen=True)
class RunPlan:
    """Images are built once for each `invocation`, and never without one."""

    scenario: Scenario
    settings: Settings
    files: RunFiles
    invocation: str | None
    test_jobs: int
    may_be_kept: bool = False
