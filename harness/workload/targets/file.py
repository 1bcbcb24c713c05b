"""file: appends to a file in the results directory, or in a service."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from harness.model.base import Text
from harness.model.workload import Send, check_in_results
from harness.workload.events import Events
from harness.workload.run import WorkloadRun
from harness.workload.targets.lines import LineTarget, to_command


class FileTarget(LineTarget, frozen=True):
    file: Text
    service: Text | None = None

    def __post_init__(self) -> None:
        check_in_results(self.file, self.service)

    def services(self) -> Sequence[str]:
        return [self.service] if self.service else []

    def route(self) -> tuple[str, ...]:
        return (f"{self.file} in {self.service}" if self.service else self.file,)

    def open(self, workload: WorkloadRun, notes: list[str]) -> AbstractAsyncContextManager[Send]:
        if not self.service:
            return self._appending(workload.context.results / self.file)
        append = ["sh", "-c", 'mkdir -p "$(dirname "$1")" && cat >> "$1"', "sh", self.file]
        return to_command(workload.family, self.service, append, self.line)

    @asynccontextmanager
    async def _appending(self, path: Path) -> AsyncIterator[Send]:
        path.parent.mkdir(parents=True, exist_ok=True)

        async def send(events: Events) -> None:
            # Opened each time, as a service that reopens its log after a rotation.
            with path.open("ab") as log:
                log.write(events.text(self.line))

        yield send
