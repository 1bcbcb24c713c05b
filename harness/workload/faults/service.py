"""kill, restart, pause and disconnect, which the family carries out."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from harness.model.base import Text
from harness.model.workload import FaultAction
from harness.workload.run import WorkloadRun


class ServiceFault(FaultAction, frozen=True):
    def services(self) -> Sequence[str]:
        return [self.target]

    def applied(self, workload: WorkloadRun) -> AbstractAsyncContextManager[None]:
        return workload.family.fault(self.key, self.target, undo=self.heals)


class Kill(ServiceFault, frozen=True):
    kill: Text

    @property
    def heals(self) -> bool:
        return self.lasting is not None


class Restart(ServiceFault, frozen=True):
    restart: Text


class Pause(ServiceFault, frozen=True):
    pause: Text

    def __post_init__(self) -> None:
        self.require_length()


class Disconnect(ServiceFault, frozen=True):
    disconnect: Text

    def __post_init__(self) -> None:
        self.require_length()
