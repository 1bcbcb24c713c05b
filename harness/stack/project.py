"""The containers of one Compose project, whoever started them."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from harness.model.errors import RunError, suggestion
from harness.model.result import ServiceState
from harness.stack import containers as inside
from harness.stack.containers import Container
from harness.stack.deaths import DeathWatch
from harness.stack.engine import PROJECT_LABEL, Engine, EngineRefusal
from harness.stack.sweep import labelled
from harness.system.output import Output
from harness.system.processes import tail_of
from harness.system.waiting import together


class ComposeProject:
    def __init__(self, engine: Engine, project: str, may_exit: Collection[str]) -> None:
        self.engine = engine
        self.api = engine.api
        self.project = project
        self.deaths = DeathWatch(engine, project, may_exit)

    async def refuse_strangers(self, volumes: Sequence[str] = ()) -> None:
        """Teardown goes by the project's label, so nothing may carry it yet."""
        found = [item.name for item in await self.engine.ask(labelled, self.api, f"{PROJECT_LABEL}={self.project}")]
        for name in volumes:
            with suppress(EngineRefusal):
                await self.engine.ask(self.api.inspect_volume, name)
                found.append(f"volume {name}")
        if found:
            remedy = "remove that, or change the name; the harness touches only what it made"
            raise RunError(f"this run needs names that are taken: {', '.join(sorted(set(found)))}; {remedy}")

    async def containers(self, service: str | None = None, **filters: str) -> list[Container]:
        found = await self.engine.ask(inside.list_containers, self.api, self.project, **filters)
        chosen = [container for container in found if service in (None, container.service)]
        if service and not chosen:
            raise RunError(f"the stack has no service '{service}'; {suggestion(service, {c.service for c in found})}")
        return chosen

    async def execute(self, service: str, command: Sequence[str]) -> Output:
        return await self.engine.ask(inside.execute, self.api, (await self.containers(service))[0], command)

    async def run_hooks(self, container: Container, moment: str) -> None:
        """`pre_stop` or `post_start`. Only a stack whose files are known has any."""

    async def follow_log(self, service: str, path: Path, since: float | None) -> Callable[[], None]:
        stopped = threading.Event()
        for container in await self.containers(service):
            await self.engine.ask(inside.follow_log, self.api, container, path, since, stopped)
        return stopped.set

    async def logs_during(self, spans: Sequence[tuple[float, float]]) -> dict[str, list[str]]:
        logs: dict[str, list[str]] = {}

        async def read(container: Container) -> None:
            with suppress(EngineRefusal):
                logs[container.name] = await self.engine.ask(inside.lines_during, self.api, container, spans)

        await together(*map(read, await self.containers()))
        return dict(sorted(logs.items()))

    async def collect(self, directory: Path) -> list[ServiceState]:
        directory.mkdir(parents=True, exist_ok=True)
        states: list[ServiceState] = []

        async def collect_one(container: Container) -> None:
            log = directory / f"{container.name}.log"
            # A service with `logging: {driver: none}` has no log to give.
            with suppress(EngineRefusal):
                await self.engine.ask(inside.save_log, self.api, container, log)
            state = (await self.engine.ask(self.api.inspect_container, container.id))["State"]
            code = state["ExitCode"] if state["Status"] in ("exited", "dead") else None
            states.append(ServiceState(container.name, state["Status"], code, tail_of(log, 20)[-4000:]))

        await together(*map(collect_one, await self.containers()))
        return sorted(states, key=lambda state: state.name)
