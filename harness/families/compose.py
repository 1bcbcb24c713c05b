"""The compose family; also otlp, which may have a Compose file."""

import asyncio
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness import extensions
from harness.families.context import Context
from harness.families.definition import Definition
from harness.families.freshness import Loaded
from harness.families.needs import mocked_services
from harness.families.project import ProjectFamily
from harness.families.shaping import Shaped, shaped
from harness.load.project import E2E
from harness.model.base import Address, format_duration
from harness.model.errors import RunError, StackOutdated
from harness.routing.base import Router
from harness.stack.access import SharedFolders
from harness.stack.builds import Build, build_all
from harness.stack.compose import file_variables
from harness.stack.engine import Engine, connect, in_thread
from harness.stack.faults import service_fault
from harness.stack.isolate import literal
from harness.stack.names import service_named
from harness.stack.override import override_text
from harness.stack.stack import Stack
from harness.store.layout import LOGS
from harness.system.listener import Listener
from harness.system.output import Output
from harness.system.state import state_directory
from harness.system.turns import take_turns


class _Change(NamedTuple):
    """How the files of a kept stack differ from what it runs."""

    inputs: object
    made: Shaped
    now: Loaded
    rebuilt: set[str]
    restarted: set[str]
    redefined: set[str]


class ComposeFamily(ProjectFamily):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._stack: Stack | None = None
        self._shared: SharedFolders | None = None
        self._definition = Definition(context)
        self._copies = context.files.path / "data"
        self._copied: dict[Path, Path] = {}
        self._change: _Change | None = None
        self._loaded: Loaded | None = None
        # Services that a refresh began to change, and did not finish.
        self._unsettled: set[str] = set()
        self._root = Path(context.env["REPO_ROOT"])

    @property
    def stack(self) -> Stack:
        if self._stack is None:
            raise RunError("the stack was never created")
        return self._stack

    async def prepare(self, turns: list[str]) -> None:
        context, layout = self.context, self.context.scenario.layout
        connecting = in_thread(lambda: connect(context.env))
        self._inputs = self._definition.inputs() if context.may_be_kept else None
        self._made = made = await self._shaped()
        engine, isolation = Engine(await asyncio.wrap_future(connecting)), made.isolation
        named = [build.name for build in made.builds if build.name and made.keeps_names and context.invocation]
        if turns := [*turns, *isolation.turns, *(f"the image {name}" for name in named)]:
            await take_turns(turns, context.id, context.waiting)
            # The run whose turn it was may have been killed.
            await engine.ask(context.reap_dead_runs)
        stack = Stack(engine, isolation, layout.settings.may_exit, by_engine=context.on_engine_timing)
        self._define(stack, made)
        stack.boundary_names = {service.offered_at.host for service in context.scenario.tests.services}
        await self.claim(stack, isolation.fixed_volumes)
        self._stack = stack
        folders = {folder for folder in isolation.written_to if folder.is_relative_to(context.results)}
        logs = [context.results / LOGS] if context.results in folders else []
        self._shared = SharedFolders(engine, stack.project, [*folders, *logs])
        await stack.create_networks(context.waiting)
        self._loaded = await self._loaded_now(made) if context.may_be_kept else None
        if made.builds:
            # Before any relay starts, since one may borrow an image of the stack.
            await self._write_override(made)
            await self._build(made.builds, again=made.keeps_names)
        self._router: Router = extensions.find("routers", context.settings.router)(stack, context.settings)
        context.addresses.service_named, context.addresses.reach = stack.service_named, self._router.reach

    async def _shaped(self) -> Shaped:
        return await shaped(self.context, self._definition, self._copies, self._copied)

    def _define(self, stack: Stack, made: Shaped) -> None:
        services = made.isolation.model["services"]
        stack.define(services, made.active, mocked_services(self.context.scenario, partial(service_named, services)))
        self.context.addresses.published = made.isolation.published

    async def _loaded_now(self, made: Shaped) -> Loaded:
        ignored = [self.context.results, self._root / E2E / "results", state_directory()]
        return await asyncio.to_thread(Loaded, made.isolation.model, self._root, ignored, list(self._copied))

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        return await self._router.offer(name, listeners)

    async def _write_override(self, made: Shaped) -> None:
        override = self.context.files.path / "compose.override.yaml"
        as_scripts_see_it = await self._definition.as_scripts_resolve() or made.resolved
        override.write_text(override_text(as_scripts_see_it, made.isolation.model), encoding="utf-8")
        self._compose = self._definition.compose().overridden_by(override)
        self.context.env.update(self._definition.variables() | file_variables(self._compose.files))

    async def _build(self, builds: Sequence[Build], *, again: bool) -> None:
        context = self.context
        # A service that a script may start later needs its image too.
        wanted = [one for one in builds if self.stack.running_service_named(one.service.lower())]
        if context.invocation:
            await build_all(self._compose, wanted, context.invocation, context.waiting, again=again)

    async def arm(self) -> None:
        await self._write_override(self._made)
        await self.watch_deaths()
        if self.context.scenario.layout.script("up"):
            await self.stack.start_helpers()

    async def up(self) -> None:
        self._require_sources()
        await self.stack.up(self._compose, self.stack.active if self._definition.settings.services else ())

    def _require_sources(self) -> None:
        """The loader cannot see a mount that a variable names, or one that a script was to write."""
        root, services = self._root, self.stack.active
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

    async def pause(self) -> None:
        if self._loaded:
            await asyncio.to_thread(self._loaded.accept_own_writes)

    async def resume(self) -> None:
        await super().resume()
        assert self._loaded
        inputs = self._definition.inputs()
        made = self._made if inputs == self._inputs else await self._shaped()
        if (
            made.isolation.networks != self._made.isolation.networks
            or made.isolation.turns != self._made.isolation.turns
        ):
            raise StackOutdated.of(self.context.scenario.id, "the stack's networks, or what it shares, have changed")
        now, redefined = await self._loaded_now(made), made.services_unlike(self._made) | self._unsettled
        change = _Change(inputs, made, now, self._loaded.to_rebuild(now), self._loaded.to_restart(now), redefined)
        if now.copied_code != self._loaded.copied_code:
            cause = "code has changed in a mount that git does not track, of which the stack has a private copy"
            raise StackOutdated.of(self.context.scenario.id, cause)
        if change.rebuilt and not self.context.invocation:
            raise StackOutdated.of(
                self.context.scenario.id, "build inputs have changed, and the run began with --no-build"
            )
        self._change = change if made is not self._made or change.rebuilt or change.restarted else None

    @property
    def is_outdated(self) -> bool:
        return self._change is not None

    async def refresh(self) -> list[str]:
        """Whatever goes wrong, it stays outdated, and the next round tries again."""
        change, stack = self._change, self.stack
        assert change
        made, existing = change.made, await stack.containers()
        self._inputs, self._unsettled = None, change.redefined | change.rebuilt | change.restarted
        if made is not self._made:
            self._define(stack, made)
            await self._write_override(made)
        stale = [
            one for one in made.builds if one.service in change.rebuilt | change.redefined and self.context.invocation
        ]
        is_base = any(one.name or f"service:{one.service}" in str(made.resolved["services"]) for one in stale)
        await self._build(made.builds if is_base else stale, again=True)
        older = await stack.on_older_images(existing) if stale else set()
        recreated = change.redefined | older
        await stack.stop_for_a_change(recreated | change.restarted)
        wanted = {*stack.active, *(one.service for one in existing if one.service not in self._made.active)}
        # Compose would hand an anonymous volume on, with what the older image put in it.
        for gone in (one for one in existing if one.service not in wanted & stack.services.keys() - older):
            await stack.engine.change(stack.api.remove_container, gone.id, force=True, v=True)
        if recreated := recreated & wanted & stack.services.keys():
            self._require_sources()
            await stack.create(self._compose, recreated)
        restarted = change.restarted & wanted & stack.services.keys() - recreated
        # Compose also recreates a service that shares the network of one that it has recreated.
        unstarted = {one.service for one in await stack.containers(status="created")}
        await stack.start(self._compose, recreated | restarted | unstarted)
        self._inputs, self._made, self._loaded, self._change = change.inputs, made, change.now, None
        self._unsettled = set()
        done = {"rebuilt": {one.service for one in stale}, "recreated": recreated, "restarted": restarted}
        return [f"{verb} {', '.join(sorted(names))}" for verb, names in done.items() if names]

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

    async def exec_command_as(
        self, service: str, command: Sequence[str], user: str | None, env: Mapping[str, str]
    ) -> list[str]:
        options = [*([f"--user={user}"] if user else []), *(f"--env={name}={value}" for name, value in env.items())]
        return ["docker", "exec", "-i", *options, (await self.stack.containers(service))[0].id, *command]

    async def execute(self, service: str, command: Sequence[str]) -> Output:
        return await self.stack.execute(service, command)

    async def follow_log(self, service: str, path: Path, since: float | None = None) -> Callable[[], None]:
        return await self.stack.follow_log(service, path, since)

    def fault(self, kind: str, service: str, *, undo: bool) -> AbstractAsyncContextManager[None]:
        return service_fault(self.stack, kind, service, undo=undo)
