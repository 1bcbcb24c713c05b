"""A run's sinks and boundaries."""

import re
from collections import defaultdict
from typing import TYPE_CHECKING

from harness import extensions
from harness.families.base import Family
from harness.load.scenario import Scenario
from harness.model.base import Address, variable_suffix
from harness.model.errors import RunError
from harness.sinks.capture import Capture, SinkListener
from harness.store.layout import CAPTURE
from harness.system.listener import Listener
from harness.system.waiting import together

if TYPE_CHECKING:
    from harness.declarative.session import TestSession


def fixed_ports(scenario: Scenario) -> list[str]:
    """Ports of this machine that its files name. Two runs on one would reach each other's processes."""
    ports = {str(service.offered_at.port) for service in scenario.tests.services if service.offered_at.is_literal}
    ports.update(re.findall(r"(?:localhost|127\.0\.0\.1|\[::1\]):(\d+)", repr((scenario.tests, scenario.workload))))
    return [f"host port {port}" for port in ports]


class Listeners:
    def __init__(self, family: Family) -> None:
        self.capture: Capture | None = None
        self.sinks: list[tuple[str, SinkListener]] = []
        self._family = family
        self._context = family.context
        self._started: list[Listener] = []

    async def start(self, session: "TestSession | None") -> None:
        context = self._context
        named: defaultdict[str, dict[int, Listener]] = defaultdict(dict)
        for sink in context.scenario.layout.sinks:
            self.capture = self.capture or Capture(context.results / CAPTURE, context.fail)
            receiver: SinkListener = extensions.find("sinks", sink.protocol)(self.capture)
            self.sinks.append((sink.name, receiver))
            self._started.append(named[sink.name.lower()].setdefault(sink.port, receiver))
        for service, boundary in await session.boundaries() if session else ():
            address = service.offered_at
            self._started.append(boundary)
            if address.is_literal:
                await boundary.start([address])
            elif named[address.host].setdefault(address.port, boundary) is not boundary:
                raise RunError(f"both a sink and the service {service.id} are at {address}; move one")
        for name, listeners in named.items():
            for port, local in (await self._family.offer(name, listeners)).items():
                context.addresses.offered[Address(name, port)] = local
        self._publish()

    def _publish(self) -> None:
        scenario, env, offered = self._context.scenario, self._context.env, self._context.addresses.offered
        for sink in reversed(scenario.layout.sinks):
            local, variable = offered[Address(sink.name.lower(), sink.port)], f"E2E_SINK_{variable_suffix(sink.name)}"
            env[variable] = env[f"{variable}_{sink.port}"] = str(local)
            if sink.protocol == "otlp-http":
                env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://{local}"
        for service in scenario.tests.services:
            env[f"E2E_SERVICE_{variable_suffix(service.id)}"] = str(offered.get(service.offered_at, service.offered_at))

    async def stop(self) -> None:
        started, self._started = self._started, []
        await together(*(listener.stop() for listener in started))
