"""What a family and a workload know of their run."""

from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.load.scenario import Scenario
from harness.model.errors import RunError
from harness.model.settings import Settings
from harness.store.credentials import Credentials
from harness.store.layout import LIVE_LOGS
from harness.system.addresses import Addresses
from harness.system.processes import Processes
from harness.system.state import RunFiles
from harness.system.turns import Waiting


@dataclass
class Context:
    """Images are built once for each `invocation`, and never without one. `fail` ends the current phase."""

    id: str
    scenario: Scenario
    settings: Settings
    files: RunFiles
    results: Path
    processes: Processes
    addresses: Addresses
    invocation: str | None
    waiting: Waiting
    fail: Callable[[RunError], None]
    reap_dead_runs: Callable[[], object]
    may_be_kept: bool = False
    on_engine_timing: bool = False
    credentials: Credentials = field(default_factory=Credentials)
    notes: list[str] = field(default_factory=list)

    @property
    def directory(self) -> Path:
        """The scenario's files, with those that it inherits."""
        return self.processes.directory

    @property
    def env(self) -> MutableMapping[str, str]:
        return self.processes.env

    @property
    def service_logs(self) -> Path:
        return self.results / LIVE_LOGS / "services"

    def log(self, phase: str) -> Path:
        return self.results / LIVE_LOGS / f"{phase}.log"
