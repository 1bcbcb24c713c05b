"""What a run does with the containers of its Compose project, whether its family or a script started them."""

import asyncio
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from harness.families.base import Family
from harness.families.context import Context
from harness.model.errors import RunError
from harness.model.result import ServiceState

if TYPE_CHECKING:
    from harness.stack.project import ComposeProject


class ProjectFamily(Family):
    """The engine's library is slow to import, and a run that has no containers does without it."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.project: ComposeProject | None = None

    async def claim(self, project: "ComposeProject", volumes: list[str]) -> None:
        """From now on, all that carries its name is the run's to remove."""
        from harness.stack.engine import engine_variables

        await project.refuse_strangers(volumes)
        self.context.files.amend(project=project.project, engine_variables=engine_variables(self.context.env))
        self.project = project
        project.engine.watch(self.context.fail)

    async def watch_deaths(self) -> None:
        if project := self.project:
            project.deaths.on_death, project.deaths.on_change = self.context.fail, self.context.addresses.forget
            await project.deaths.start()

    async def check(self) -> None:
        if self.project:
            await self.project.deaths.check()

    async def check_health(self, patience: float) -> None:
        if self.project:
            from harness.stack.health import require_healthy

            await require_healthy(self.project, patience)

    async def resume(self) -> None:
        if self.project:
            await self.project.deaths.forgive_restarts()

    async def collect(self) -> list[ServiceState]:
        return await self.project.collect(self.context.service_logs) if self.project else []

    async def logs_during(self, spans: Sequence[tuple[float, float]]) -> dict[str, list[str]]:
        return await self.project.logs_during(spans) if self.project else {}

    async def stop(self, since: float) -> bool:
        from harness.stack.stopping import stop_services

        return await stop_services(self.project, since) if self.project else False

    async def down(self) -> None:
        if project := self.project:
            from harness.stack.sweep import sweep

            await project.engine.changes_done()
            await project.engine.ask(sweep, project.api, self.context.id, project.project, self.context.files.record())


class ScriptsStack(ProjectFamily):
    """Beside a family that has no Compose file, for whatever its scripts start. Without an engine there is nothing."""

    async def arm(self) -> None:
        context = self.context
        if not shutil.which("docker", path=context.env["PATH"]):
            return
        from harness.stack.engine import Engine, connect, in_thread
        from harness.stack.project import ComposeProject

        engine = None
        with suppress(RunError):
            engine = Engine(await asyncio.wrap_future(in_thread(lambda: connect(context.env))))
        if engine:
            may_exit = context.scenario.layout.settings.may_exit
            await self.claim(ComposeProject(engine, context.env["COMPOSE_PROJECT_NAME"], may_exit), [])
            await self.watch_deaths()
