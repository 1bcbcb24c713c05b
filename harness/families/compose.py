"""The compose family; also otlp, which may have a Compose file."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from harness import extensions
from harness.families.context import Context
from harness.families.project import ProjectFamily
from harness.model.base import Address
from harness.model.errors import Refused, RunError, suggestion
from harness.model.template import texts_in
from harness.routing.base import Router
from harness.stack.compose import Compose
from harness.stack.engine import Engine, connect, in_thread, run_labels
from harness.stack.faults import service_fault
from harness.stack.isolate import FixedNames, Isolation, Model, tag_builds
from harness.stack.stack import Stack
from harness.system.listener import Listener
from harness.system.output import Output
from harness.system.turns import take_turns


class ComposeFamily(ProjectFamily):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._stack: Stack | None = None
        self._builders: dict[str, str] = {}
        self._run_variables = dict(context.processes.env.maps[0])
        self._compose = Compose(context.processes, context.log("up"))

    @property
    def stack(self) -> Stack:
        if self._stack is None:
            raise RunError("the stack was never created")
        return self._stack

    async def prepare(self, turns: list[str]) -> None:
        context, layout = self.context, self.context.scenario.layout
        project = context.env["COMPOSE_PROJECT_NAME"]
        connecting = in_thread(lambda: connect(context.env))
        model, active = await self._resolve()
        self._as_started = json.dumps([model, active])
        engine = Engine(await asyncio.wrap_future(connecting))
        if not layout.scripts:
            model["services"] = {name: model["services"][name] for name in active}
        self._check_names(model["services"])
        self._builders = tag_builds(model, context.directory, layout.layers)
        private = [context.results, context.files.path, *([context.directory] if layout.layers[1:] else [])]
        isolation = Isolation(model, project, run_labels(context.id), self._fixed_names(), private)
        isolation.apply()
        if turns := turns + isolation.turns:
            await take_turns(turns, context.id, context.waiting)
            # The run whose turn it was may have been killed.
            await engine.ask(context.reap_dead_runs)
        stack = Stack(engine, self._compose, isolation, active, layout.settings.may_exit)
        await self.claim(stack, isolation.fixed_volumes)
        self._stack = stack
        await stack.create_networks(context.waiting)
        self._router: Router = extensions.find("routers", context.settings.router)(stack, context.settings)
        context.addresses.service_named, context.addresses.reach = stack.service_named, self._router.reach

    async def _resolve(self) -> tuple[Model, list[str]]:
        """The files never see the variables that the run sets later on."""
        context = self.context
        env = {**context.processes.env.maps[1], **self._run_variables}
        files = [context.directory / file.name for file in context.scenario.layout.compose_files]
        return await self._compose.resolve(files, env)

    def _check_names(self, services: Model) -> None:
        scenario = self.context.scenario
        source = scenario.layout.settings.source
        named = [*scenario.layout.settings.may_exit, *([source.service] if source and source.service else [])]
        named += [
            name for _, step in (scenario.workload.walk() if scenario.workload else ()) for name in step.services()
        ]
        named += [
            step.request.exec.service
            for test in scenario.tests.tests
            for step in test.spec.all_steps
            if step.request.exec
        ]
        for name in named:
            if name not in services:
                raise RunError(f"the stack has no service '{name}'; {suggestion(name, services)}")

    def _fixed_names(self) -> FixedNames:
        scenario = self.context.scenario
        helpers = [path for name, path in scenario.layout.files.items() if name.endswith((".sh", ".py"))]
        scripts = [path.read_text(errors="replace") for path in helpers if scenario.layout.scripts and path.is_file()]
        return FixedNames("\n".join(scripts), "\n".join(texts_in([scenario.workload, scenario.tests])))

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        return await self._router.offer(name, listeners)

    async def arm(self) -> None:
        context, stack = self.context, self.stack
        model_file = context.files.path / "compose.json"
        stack.write_model(model_file)
        context.env["COMPOSE_FILE"] = str(model_file)
        if context.invocation:
            await stack.build(self._builders, context.invocation, context.waiting)
        await self.watch_deaths()

    async def up(self) -> None:
        await self.stack.up()

    def pending(self) -> str:
        waits = self._stack.readiness.pending if self._stack and self._stack.networks else {}
        return "; ".join(f"{name} {state}" for name, state in waits.items())

    async def resume(self) -> None:
        if json.dumps(await self._resolve()) != self._as_started:
            remedy = f"run `harness down {self.context.scenario.id}`, and start again"
            raise Refused.because(f"the Compose file, or a variable that it uses, has changed; {remedy}")
        await super().resume()

    async def exec_command(self, service: str, command: Sequence[str]) -> list[str]:
        return ["docker", "exec", "-i", (await self.stack.containers(service))[0].id, *command]

    async def execute(self, service: str, command: Sequence[str]) -> Output:
        return await self.stack.execute(service, command)

    async def follow_log(self, service: str, path: Path, since: float | None = None) -> Callable[[], None]:
        return await self.stack.follow_log(service, path, since)

    def fault(self, kind: str, service: str, *, undo: bool) -> AbstractAsyncContextManager[None]:
        return service_fault(self.stack, kind, service, undo=undo)
