"""The custom family, which starts nothing. Every other family, installed ones too, subclasses it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from harness.families.context import Context
from harness.model.base import Address, argv
from harness.model.errors import RunError
from harness.model.result import ServiceState
from harness.model.wire import ExecRequest
from harness.system.listener import LOOPBACK, Listener
from harness.system.output import Output
from harness.system.turns import take_turns


def _no_service(service: str) -> RunError:
    return RunError(f"'{service}' must be a service of a stack, and this scenario has none")


class Family:
    """`prepare`, `offer` and `arm` come before `up`, whichever script implements that."""

    def __init__(self, context: Context) -> None:
        self.context = context

    async def prepare(self, turns: list[str]) -> None:
        """`turns` are the things that no other run may use meanwhile."""
        await take_turns(turns, self.context.id, self.context.waiting)

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        """Starts each listener for the system to reach at `name:port`. Returns where this machine does."""
        return {port: (await listener.start([LOOPBACK]))[0] for port, listener in listeners.items()}

    async def arm(self) -> None:
        """Every listener has been offered."""

    async def up(self) -> None:
        pass

    def pending(self) -> str:
        """What is still awaited, for the message of a time limit."""
        return ""

    def shortcuts(self) -> str:
        """What `up` took as ready sooner than the engine would have, if anything."""
        return ""

    async def check(self) -> None:
        """Raises Death if a service has died."""

    async def check_health(self, patience: float) -> None:
        """As `verify` ends. Raises Death for a service that is unhealthy, and stays so for that many seconds."""

    async def resume(self) -> None:
        """A kept run goes on. Raises StackOutdated if its stack cannot become the one that its files describe."""

    @property
    def is_outdated(self) -> bool:
        """As `resume` found it."""
        return False

    async def refresh(self) -> list[str]:
        """Makes an outdated stack current. Returns what it did."""
        return []

    async def pause(self) -> None:
        """The run is kept, and a round has ended."""

    async def collect(self) -> list[ServiceState]:
        return []

    async def stop(self, since: float) -> bool:
        """Ends the services politely, while the sinks still listen. Says whether all since that time ended cleanly."""
        return False

    async def down(self) -> None:
        """What must go even if this process is killed belongs in the run's Record instead."""

    async def exec_command(self, service: str, command: Sequence[str]) -> list[str]:
        """A local command that runs `command` in a service, with its standard input."""
        raise _no_service(service)

    async def execute(self, service: str, command: Sequence[str]) -> Output:
        return await self.context.processes.output(*await self.exec_command(service, command))

    async def answer(self, request: ExecRequest) -> Output:
        """A Test's `exec`."""
        command = argv(request.command)
        if request.stdin is None and not request.env and not request.user:
            return await self.execute(request.service, command)
        local = await self.exec_command_as(request.service, command, request.user, request.env)
        return await self.context.processes.output(*local, given=(request.stdin or "").encode())

    async def exec_command_as(
        self, service: str, command: Sequence[str], user: str | None, env: Mapping[str, str]
    ) -> list[str]:
        if user:
            raise RunError(f"only a Compose service can run a command as another user, and '{service}' is none")
        setting = ["env", *(f"{name}={value}" for name, value in env.items())] if env else []
        return await self.exec_command(service, [*setting, *command])

    async def logs_during(self, spans: Sequence[tuple[float, float]]) -> dict[str, list[str]]:
        """By service: the end of what it logged in each span of time."""
        return {}

    async def follow_log(self, service: str, path: Path, since: float | None = None) -> Callable[[], None]:
        """Appends a service's output to a file, until the returned function is called."""
        raise _no_service(service)

    def refusing(self, name: str, port: int) -> AbstractAsyncContextManager[None]:
        """Meanwhile, nothing between the system and that listener accepts connections in its place."""
        return nullcontext()

    def fault(self, kind: str, service: str, *, undo: bool) -> AbstractAsyncContextManager[None]:
        raise RunError(f"the {kind} of '{service}' hit nothing: only a Compose service can take that fault")
