"""The compose family; also otlp, which may have a Compose file."""

import asyncio
import copy
import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from harness import extensions
from harness.families.context import Context
from harness.families.definition import Definition
from harness.families.needs import check_services, fixed_names, mocked_services
from harness.families.project import ProjectFamily
from harness.model.base import Address, format_duration
from harness.model.errors import Refused, RunError
from harness.routing.base import Router
from harness.stack.access import SharedFolders
from harness.stack.builds import build_all, plan_builds
from harness.stack.compose import file_variables
from harness.stack.data import use_private_copies
from harness.stack.engine import Engine, connect, in_thread, run_labels
from harness.stack.faults import service_fault
from harness.stack.isolate import Isolation, Model, literal
from harness.stack.override import override_text
from harness.stack.stack import Stack
from harness.store.layout import LOGS
from harness.system.listener import Listener
from harness.system.output import Output
from harness.system.turns import take_turns


class ComposeFamily(ProjectFamily):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._stack: Stack | None = None
        self._shared: SharedFolders | None = None
        self._definition = Definition(context)
        self._copies = context.files.path / "data"

    @property
    def stack(self) -> Stack:
        if self._stack is None:
            raise RunError("the stack was never created")
        return self._stack

    async def prepare(self, turns: list[str]) -> None:
        context, layout = self.context, self.context.scenario.layout
        connecting = in_thread(lambda: connect(context.env))
        self._resolved, active = await self._definition.resolve()
        self._as_started = json.dumps([self._resolved, active])
        engine = Engine(await asyncio.wrap_future(connecting))
        self._model = model = copy.deepcopy(self._resolved)
        check_services(context.scenario, model["services"])
        self._keeps_names = not context.invocation or self._definition.may_change_images()
        self._builds = plan_builds(model["services"], context.directory, layout.layers, keep_names=self._keeps_names)
        isolation = await self._isolated(model)
        named = [build.name for build in self._builds if build.name and self._keeps_names and context.invocation]
        if turns := [*turns, *isolation.turns, *(f"the image {name}" for name in named)]:
            await take_turns(turns, context.id, context.waiting)
            # The run whose turn it was may have been killed.
            await engine.ask(context.reap_dead_runs)
        stack = Stack(engine, isolation, active, layout.settings.may_exit, by_engine=context.on_engine_timing)
        stack.leave_out(mocked_services(context.scenario, stack.service_named))
        stack.boundary_names = {service.offered_at.host for service in context.scenario.tests.services}
        await self.claim(stack, isolation.fixed_volumes)
        self._stack = stack
        folders = {folder for folder in isolation.written_to if folder.is_relative_to(context.results)}
        logs = [context.results / LOGS] if context.results in folders else []
        self._shared = SharedFolders(engine, stack.project, [*folders, *logs])
        await stack.create_networks(context.waiting)
        self._router: Router = extensions.find("routers", context.settings.router)(stack, context.settings)
        context.addresses.service_named, context.addresses.reach = stack.service_named, self._router.reach
        context.addresses.published = isolation.published

    async def _isolated(self, model: Model) -> Isolation:
        context, layout = self.context, self.context.scenario.layout
        root = Path(context.env["REPO_ROOT"])
        private = [context.results, context.files.path, *([context.directory] if layout.layers[1:] else [])]
        if layout.compose.home:
            shared = [root / name for name in self._definition.settings.shared]
            await asyncio.to_thread(use_private_copies, model, root, [*private, *shared], self._copies)
        project, usual = context.env["COMPOSE_PROJECT_NAME"], self._definition.usual_project()
        isolation = Isolation(model, project, usual, run_labels(context.id), fixed_names(context.scenario), private)
        isolation.apply()
        return isolation

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        return await self._router.offer(name, listeners)

    async def arm(self) -> None:
        context, stack = self.context, self.stack
        override = context.files.path / "compose.override.yaml"
        as_scripts_see_it = await self._definition.as_scripts_resolve() or self._resolved
        override.write_text(override_text(as_scripts_see_it, self._model), encoding="utf-8")
        self._compose = self._definition.compose().overridden_by(override)
        context.env.update(self._definition.variables() | file_variables(self._compose.files))
        if context.invocation:
            # A service that a script may start later needs its image too.
            builds = [one for one in self._builds if stack.running_service_named(one.service.lower())]
            await build_all(self._compose, builds, context.invocation, context.waiting, again=self._keeps_names)
        await self.watch_deaths()
        if context.scenario.layout.script("up"):
            await stack.start_helpers()

    async def up(self) -> None:
        self._require_sources()
        await self.stack.up(self._compose, self._definition.settings.services)

    def _require_sources(self) -> None:
        """The loader cannot see a mount that a variable names, or one that a script was to write."""
        root, services = Path(self.context.env["REPO_ROOT"]), self.stack.active
        binds = [
            (name, one) for name in services for one in services[name].get("volumes") or () if one["type"] == "bind"
        ]
        sources = [(name, Path(literal(one["source"])), bool(one.get("read_only"))) for name, one in binds]
        made = [source for _, source, is_read_only in sources if not is_read_only and not source.exists()]
        for name, source, _ in sources:
            if source.is_relative_to(root) and not source.exists() and not any(map(source.is_relative_to, made)):
                raise RunError(f"service {name} mounts {source}, which does not exist; add it, or correct the path")

    def shortcuts(self) -> str:
        early = self._stack.readiness.early if self._stack else {}
        taken = ", ".join(f"{name} after {format_duration(round(seconds, 2))}" for name, seconds in early.items())
        return taken and f"the harness took a service as healthy before the engine's own check ({taken})"

    def pending(self) -> str:
        waits = self._stack.readiness.pending if self._stack else {}
        return "; ".join(f"{name} {state}" for name, state in waits.items())

    async def check(self) -> None:
        if self._shared:
            await self._shared.grant()
        await super().check()

    async def resume(self) -> None:
        if json.dumps(await self._definition.resolve()) != self._as_started:
            remedy = f"run `harness down {self.context.scenario.id}`, and start again"
            raise Refused.because(f"the Compose file, or a variable that it uses, has changed; {remedy}")
        await super().resume()

    async def down(self) -> None:
        if self._stack:
            self._stack.abandon()
        try:
            await super().down()
        finally:
            if self._shared:
                self._shared.close()
        shutil.rmtree(self._copies, ignore_errors=True)

    def refusing(self, name: str, port: int) -> AbstractAsyncContextManager[None]:
        return self.stack.refusals.get((name, port), nullcontext)()

    async def exec_command(self, service: str, command: Sequence[str]) -> list[str]:
        return ["docker", "exec", "-i", (await self.stack.containers(service))[0].id, *command]

    async def execute(self, service: str, command: Sequence[str]) -> Output:
        return await self.stack.execute(service, command)

    async def follow_log(self, service: str, path: Path, since: float | None = None) -> Callable[[], None]:
        return await self.stack.follow_log(service, path, since)

    def fault(self, kind: str, service: str, *, undo: bool) -> AbstractAsyncContextManager[None]:
        return service_fault(self.stack, kind, service, undo=undo)
