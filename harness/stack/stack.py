"""One run's Compose stack."""

import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from harness.model.errors import RunError
from harness.stack.compose import Compose
from harness.stack.containers import Container
from harness.stack.engine import Engine, EngineRefusal
from harness.stack.isolate import Isolation, Model
from harness.stack.networks import Network, create_networks
from harness.stack.project import ComposeProject
from harness.stack.readiness import Readiness
from harness.system.turns import Waiting, turn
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
        return bool(service.get("ports")) or not (check.get("disable") or check.get("test") == ["NONE"])

    return {name for name, service in services.items() if serves(service)} - jobs


class Stack(ComposeProject):
    def __init__(
        self, engine: Engine, compose: Compose, isolation: Isolation, active: list[str], may_exit: Sequence[str]
    ) -> None:
        super().__init__(engine, isolation.project, may_exit)
        self.labels = isolation.labels
        self.services: Model = isolation.model["services"]
        self.networks: dict[str, Network] = {}
        self._compose = compose
        self._isolation = isolation
        self._active = {name: self.services[name] for name in active}
        self.deaths.servers = _servers(self.services)
        for service in self._active.values():
            service.pop("profiles", None)

    async def create_networks(self, waiting: Waiting) -> None:
        self.networks = await create_networks(self.engine, self._isolation.networks, self.project, self.labels, waiting)

    @property
    def gateways(self) -> list[str]:
        return [network.gateway for network in self.networks.values() if network.gateway]

    @cached_property
    def is_local(self) -> bool:
        """Whether the engine's bridges are on this machine, as on Linux and unlike on Docker Desktop."""
        return bool(self.gateways) and all(can_bind(gateway, 0) for gateway in self.gateways)

    @cached_property
    def readiness(self) -> Readiness:
        return Readiness(self.engine, is_local=self.is_local)

    def name_host(self, name: str, on_network: dict[str, str]) -> None:
        """In each hosts file, which wins over a service of that name as a DNS alias would not."""
        for service in self.services.values():
            if not service.get("network_mode", "").startswith(("service:", "container:", "none")):
                address = on_network[
                    next(key for key in (*(service.get("networks") or ()), *on_network) if key in on_network)
                ]
                hosts = [
                    host for host in service.get("extra_hosts") or () if not host.startswith((f"{name}=", f"{name}:"))
                ]
                service["extra_hosts"] = [*hosts, f"{name}={address}"]

    def write_model(self, path: Path) -> None:
        path.write_text(json.dumps(self._isolation.model))

    async def build(self, builders: dict[str, str], invocation: str, waiting: Waiting) -> None:
        for tag, service in builders.items():
            async with turn(f"the build {tag}", waiting) as note:
                built_for = note.read_text() if note.exists() else ""
                if invocation not in built_for:
                    # Under one project for all runs, so that the labels do not make each image a new one.
                    await self._compose.run(f"building {service}", "-p", "scenario-harness-build", "build", service)
                    note.write_text(f"{built_for} {invocation}"[-400:])

    async def up(self) -> None:
        try:
            await self._compose.run("creating the containers", "create", "--no-build")
        except RunError as failure:
            await self._name_missing_image(failure)
            raise
        await self.readiness.start_all(self._active, await self.containers(), self._start, self.deaths.may_exit)
        await self.deaths.check()

    async def _name_missing_image(self, failure: RunError) -> None:
        for name, service in self._active.items():
            if "image" in service and not await self.has_image(service["image"]):
                why = "has not been built; run without --no-build" if "build" in service else "could not be pulled"
                raise RunError(f"the image {service['image']} of service {name} is missing, and {why}", failure.detail)

    async def has_image(self, image: str) -> bool:
        with suppress(EngineRefusal):
            return bool(await self.engine.ask(self.api.inspect_image, image))
        return False

    async def _start(self, name: str, own: list[Container]) -> None:
        if any(self.services[name].get(key) for key in _STARTED_BY_COMPOSE):
            await self._compose.run(
                f"starting {name}", "up", "--detach", "--no-deps", "--no-recreate", "--no-build", name
            )
            return
        try:
            await together(*(self.engine.change(self.api.start, container.id) for container in own))
        except EngineRefusal as refusal:
            raise RunError(f"service {name} could not start: {refusal}") from None

    def service_named(self, host: str) -> str | None:
        """The service that containers reach as `host`."""
        for name, service in self.services.items():
            aliases = [
                alias for link in (service.get("networks") or {}).values() for alias in (link or {}).get("aliases", ())
            ]
            if host in (known.lower() for known in (name, service.get("container_name", ""), *aliases)):
                return name
        return None

    def network_owner(self, service: str) -> str | None:
        """The service whose network it uses; None for the host's."""
        mode = str(self.services[service].get("network_mode", ""))
        if mode == "host":
            return None
        return self.network_owner(mode.removeprefix("service:")) if mode.startswith("service:") else service
