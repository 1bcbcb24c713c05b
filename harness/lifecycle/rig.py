"""What lasts from `up` to `down`: the family, the sinks and boundaries, and their addresses."""

import re
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from harness import extensions
from harness.declarative.boundaries import Boundaries
from harness.model.base import Address, variable_suffix
from harness.model.errors import RunError
from harness.model.resources import TestPlan
from harness.model.result import ServiceState
from harness.model.settings import Settings
from harness.model.template import texts_in
from harness.sinks.capture import Capture, CaptureFile, SinkListener
from harness.store.credentials import Credentials
from harness.system.addresses import Addresses
from harness.system.listener import Listener
from harness.system.waiting import together

if TYPE_CHECKING:
    from harness.families.base import Family
    from harness.load.scenario import Scenario

_LOOPBACK_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\]):(\d+)")


def _fixed_ports(scenario: "Scenario") -> list[str]:
    """Ports of this machine that its files name. Two runs on one would reach each other's processes."""
    ports = {str(service.offered_at.port) for service in scenario.tests.services if service.offered_at.is_literal}
    ports.update(
        port for text in texts_in([scenario.tests, scenario.workload]) for port in _LOOPBACK_PORT.findall(text)
    )
    return [f"host port {port}" for port in ports]


def _beside(family: "Family") -> list["Family"]:
    from harness.families.project import ProjectFamily, ScriptsStack

    is_open = family.context.scenario.layout.scripts and not isinstance(family, ProjectFamily)
    return [ScriptsStack(family.context)] if is_open else []


class Rig:
    """Without a family it has only boundaries. `capture_file` is the present round's, if there are sinks.

    `families` also has the one that looks after containers which scripts start.
    """

    def __init__(self, plan: TestPlan, settings: Settings, family: "Family | None" = None) -> None:
        self.family = family
        self.addresses = family.context.addresses if family else Addresses()
        self.credentials = family.context.credentials if family else Credentials()
        self.boundaries = Boundaries(
            plan, settings, self.addresses, family.answer if family else None, self.credentials
        )
        self.sinks: list[tuple[str, SinkListener]] = []
        self.captures: list[Capture] = []
        self.capture_file: CaptureFile | None = None
        self._listening: list[Listener] = []
        self.families = [family, *_beside(family)] if family else []

    async def start(self, certificate_file: Path) -> None:
        """All that comes before `up`, whichever script implements that."""
        family = self.family
        if self.boundaries.needs_authority:
            self.boundaries.create_authority(certificate_file)
        if family:
            context = family.context
            project = (
                [f"the Compose project {context.env['COMPOSE_PROJECT_NAME']}"] if context.settings.project_name else []
            )
            await family.prepare(_fixed_ports(context.scenario) + project)
        for name, listeners in (await self._listeners_by_name()).items():
            for port, local in (await self._offer(name, listeners)).items():
                self.addresses.offered[Address(name, port)] = local
        if family:
            family.context.env.update(self._variables(family.context.scenario))
        for each in self.families:
            await each.arm()

    async def check(self) -> None:
        for family in self.families:
            await family.check()

    async def collect(self) -> list[ServiceState]:
        return [state for family in self.families for state in await family.collect()]

    async def stop(self, since: float) -> bool:
        return any([await family.stop(since) for family in self.families])

    async def down(self) -> None:
        await together(*(family.down() for family in self.families))

    def _present_file(self) -> CaptureFile:
        assert self.capture_file
        return self.capture_file

    async def _listeners_by_name(self) -> dict[str, dict[int, Listener]]:
        """Those with an address of this machine are started at once."""
        named: defaultdict[str, dict[int, Listener]] = defaultdict(dict)
        for sink in self.family.context.scenario.layout.sinks if self.family else ():
            self.captures.append(Capture(sink, self._present_file))
            receiver: SinkListener = extensions.find("sinks", sink.protocol)(self.captures[-1])
            self.sinks.append((sink.name, receiver))
            self._listening.append(named[sink.name.lower()].setdefault(sink.port, receiver))
        for service, boundary in await self.boundaries.listeners():
            if boundary in self._listening:
                continue  # Several gRPC services may share one.
            address = service.offered_at
            self._listening.append(boundary)
            if address.is_literal:
                await boundary.start([address])
            elif named[address.host].setdefault(address.port, boundary) is not boundary:
                raise RunError(f"both a sink and the service {service.id} are at {address}; move one")
        return named

    async def _offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        if self.family:
            return await self.family.offer(name, listeners)
        # A name means nothing outside a stack.
        return {port: (await one.start([Address("127.0.0.1", port)]))[0] for port, one in listeners.items()}

    def local_address(self, offered: Address) -> Address:
        return self.addresses.offered.get(offered, offered)

    def _variables(self, scenario: "Scenario") -> dict[str, str]:
        env = {}
        for sink in reversed(scenario.layout.sinks):
            local, name = self.local_address(Address(sink.name.lower(), sink.port)), variable_suffix(sink.name)
            env[f"E2E_SINK_{name}"] = env[f"E2E_SINK_{name}_{sink.port}"] = str(local)
            if sink.protocol == "otlp-http":
                env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://{local}"
        for service in scenario.tests.services:
            env[f"E2E_SERVICE_{variable_suffix(service.id)}"] = str(self.local_address(service.offered_at))
        return env

    async def close(self) -> None:
        listening, self._listening = self._listening, []
        await together(*(listener.stop() for listener in listening))
        await self.boundaries.close()
