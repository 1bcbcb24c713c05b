"""One run's Compose stack."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property, partial
from typing import Any

from harness.model.errors import RunError
from harness.stack import names
from harness.stack.compose import Compose
from harness.stack.containers import Container, execute
from harness.stack.engine import Engine, EngineRefusal
from harness.stack.isolate import Isolation, Model, literal
from harness.stack.networks import Network, create_networks
from harness.stack.project import ComposeProject
from harness.stack.readiness import Readiness
from harness.stack.stopping import stop_container
from harness.system.turns import Waiting
from harness.system.waiting import together

# Compose does these itself when it starts a container.
_STARTED_BY_COMPOSE = ("post_start", "pre_start", "secrets", "configs", "provider", "models")


def can_bind(host: str, port: int) -> bool:
    with suppress(OSError), socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((host, port))
        return True
    return False


def _servers(services: Model) -> set[str]:
    needs = (item for service in services.values() for item in (service.get("depends_on") or {}).items())
    jobs = {name for name, need in needs if need.get("condition") == "service_completed_successfully"}

    def serves(service: Model) -> bool:
        check = service.get("healthcheck") or {"disable": True}
        has_check = not (check.get("disable") or check.get("test") == ["NONE"])
        # The end of one that the engine starts again is reported as a restart.
        return (bool(service.get("ports")) or has_check) and service.get("restart") not in ("always", "unless-stopped")

    return {name for name, service in services.items() if serves(service)} - jobs


class Stack(ComposeProject):
    """Routers change its services until it is armed. `before_services` is what must be there when they start."""

    def __init__(self, engine: Engine, isolation: Isolation, may_exit: Sequence[str], *, by_engine: bool) -> None:
        super().__init__(engine, isolation.project, may_exit)
        self.labels = isolation.labels
        self.networks: dict[str, Network] = {}
        self.readiness = Readiness(engine, by_engine=by_engine)
        self.boundary_names: set[str] = set()
        self.before_services: list[Callable[[], Awaitable[object]]] = []
        # By a listener's name and port: closes what stands in front of it, for a while.
        self.refusals: dict[tuple[str, int], Callable[[], AbstractAsyncContextManager[None]]] = {}
        self.relay_count = 0
        self.relay_image: str | None = None
        self._networks_wanted = isolation.networks
        self._namings: list[Callable[[], None]] = []
        self._tasks: list[asyncio.Task[None]] = []
        self.services: Model = {}
        self.active: Model = {}
        self._mocked: set[str] = set()

    def define(self, services: Model, active: Collection[str], mocked: Collection[str]) -> None:
        """At first, and whenever the files of a kept stack change. Names lead where they did before."""
        self.services = services
        self.deaths.servers = _servers(services)
        self._mocked = {name for name in mocked if not names.lends_to_others(services, name)}
        names.leave_out(services, self._mocked)
        self.active = {name: services[name] for name in active if name not in self._mocked}
        for naming in self._namings:
            naming()

    def alongside(self, work: Coroutine[Any, Any, None]) -> None:
        """For as long as the stack lives."""
        self._tasks.append(asyncio.create_task(work))

    def abandon(self) -> None:
        """It is about to be removed."""
        self.deaths.on_death = lambda _: None
        for task in self._tasks:
            task.cancel()

    async def create_networks(self, waiting: Waiting) -> None:
        self.networks = await create_networks(self.engine, self._networks_wanted, self.project, self.labels, waiting)

    @property
    def gateways(self) -> list[str]:
        return [network.gateway for network in self.networks.values() if network.gateway]

    @cached_property
    def is_local(self) -> bool:
        """Whether the engine's bridges are on this machine, as on Linux and unlike on Docker Desktop."""
        return bool(self.gateways) and all(can_bind(gateway, 0) for gateway in self.gateways)

    def name_host(self, name: str, on_network: dict[str, str]) -> None:
        """In each hosts file."""
        self._name(lambda: names.name_in_hosts(self.services, name, on_network, self.running_service_named(name)))

    def name_container(self, name: str, container: str) -> None:
        """In DNS, with all other names of a service that has this one."""

        def link() -> None:
            real, service = self.running_service_named(name), names.service_named(self.services, name)
            for one in names.names_of(service, self.services[service]) if service and not real else [name]:
                names.name_in_dns(self.services, one, container, real)

        self._name(link)

    def _name(self, naming: Callable[[], None]) -> None:
        self._namings.append(naming)
        naming()

    async def stop_for_a_change(self, services: Collection[str]) -> None:
        running = [one for one in await self.containers(status="running") if one.service in services]
        for container in running:
            self.deaths.expect_death(container)
        await together(*(stop_container(self, container, {}) for container in running))
        self.deaths.left_down -= set(services)

    async def start_helpers(self) -> None:
        waiting, self.before_services = self.before_services, []
        await together(*(start() for start in waiting))

    async def up(self, compose: Compose, chosen: Collection[str]) -> None:
        await together(self.create(compose, chosen), self.start_helpers())
        await self.start(compose, self.active)

    async def start(self, compose: Compose, services: Collection[str]) -> None:
        """Any other that they depend on is taken to be there."""
        chosen, start = {name: self.services[name] for name in services}, partial(self._start, compose)
        await self.readiness.start_all(chosen, await self.containers(), start, self.deaths.may_exit)
        await self.deaths.check()

    async def create(self, compose: Compose, chosen: Collection[str]) -> None:
        """Those that are missing or differ, among the chosen; without a choice, among all that start by default."""
        try:
            await compose.run("creating the containers", "create", "--no-build", *chosen)
        except RunError as failure:
            await self._name_missing_image(failure)
            raise

    async def _name_missing_image(self, failure: RunError) -> None:
        """On a new machine every image is missing, so only Compose's words tell that one was the cause."""
        for name, service in self.active.items():
            image = service.get("image", "")
            words = rf"(?:{re.escape(name)}|{re.escape(image)}) +Error|No such image: {re.escape(image)}"
            if image and re.search(words, failure.detail) and not await self.has_image(image):
                why = "has not been built; run without --no-build" if "build" in service else "could not be pulled"
                raise RunError(f"the image {image} of service {name} is missing, and {why}", failure.detail)

    async def on_older_images(self, containers: Sequence[Container]) -> set[str]:
        """The services whose image has been built anew, and came out different."""
        older = set()
        for container in (one for one in containers if "image" in self.services.get(one.service, ())):
            runs = (await self.engine.ask(self.api.inspect_container, container.id))["Image"]
            with suppress(EngineRefusal):
                image = await self.engine.ask(
                    self.api.inspect_image, literal(self.services[container.service]["image"])
                )
                older |= {container.service} if image["Id"] != runs else set()
        return older

    async def has_image(self, image: str) -> bool:
        with suppress(EngineRefusal):
            return bool(await self.engine.ask(self.api.inspect_image, image))
        return False

    async def _start(self, compose: Compose, name: str, own: list[Container]) -> None:
        if any(self.services[name].get(key) for key in _STARTED_BY_COMPOSE):
            await compose.run(f"starting {name}", "up", "--detach", "--no-deps", "--no-recreate", "--no-build", name)
            return
        try:
            await together(*(self.engine.change(self.api.start, container.id) for container in own))
        except EngineRefusal as refusal:
            raise RunError(f"service {name} could not start: {refusal}") from None

    async def run_hooks(self, container: Container, moment: str) -> None:
        for hook in self.services.get(container.service, {}).get(moment) or ():
            options = {
                "user": hook.get("user", ""),
                "workdir": hook.get("working_dir"),
                "privileged": bool(hook.get("privileged")),
                "environment": {name: literal(value or "") for name, value in (hook.get("environment") or {}).items()},
            }
            done = await self.engine.ask(execute, self.api, container, list(map(literal, hook["command"])), **options)
            done.checked(f"the {moment} hook of {container.name}")

    def service_named(self, host: str) -> str | None:
        """The service that containers would reach as `host`."""
        return names.service_named(self.services, host)

    def running_service_named(self, host: str) -> str | None:
        return None if (name := self.service_named(host)) in self._mocked else name

    def network_owner(self, service: str) -> str | None:
        """The service whose network it uses; None for the host's."""
        mode = str(self.services[service].get("network_mode", ""))
        if mode == "host":
            return None
        return self.network_owner(mode.removeprefix("service:")) if mode.startswith("service:") else service
