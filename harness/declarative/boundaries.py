"""An Environment's boundaries, and the protocols that Tests speak. They last as long as the rig."""

from pathlib import Path

from harness import extensions
from harness.declarative.provider import Provider
from harness.model.resources import Service, TestPlan
from harness.model.settings import Settings
from harness.protocols.driver import Driver, Execute, ProtocolContext
from harness.protocols.journal import Journal
from harness.protocols.tls import Authority
from harness.store.credentials import Credentials
from harness.system.addresses import Addresses
from harness.system.listener import Listener


def _protocols(plan: TestPlan) -> set[str]:
    requested = {step.request.protocol for step in plan.steps}
    return requested | {service.kind for service in plan.services}


def check_plan(plan: TestPlan, settings: Settings) -> None:
    """What only a protocol can tell, such as whether a proto compiles. Nothing is started."""
    context = ProtocolContext(plan, settings, Journal(), Addresses())
    for name in sorted(_protocols(plan) - {"http", "exec"}):
        extensions.find("protocols", name)(context).check()


class Boundaries:
    def __init__(
        self,
        plan: TestPlan,
        settings: Settings,
        addresses: Addresses,
        execute: Execute | None,
        credentials: Credentials,
    ) -> None:
        self.journal = Journal()
        self.context = ProtocolContext(plan, settings, self.journal, addresses, None, execute, credentials)
        self._drivers: dict[str, Driver] = {}

    @property
    def needs_authority(self) -> bool:
        return any(service.tls for service in self.context.plan.services)

    def create_authority(self, certificate_file: Path) -> None:
        self.context.authority = Authority(certificate_file)

    async def drivers_for(self, plan: TestPlan) -> dict[str, Driver]:
        """A kept run's Tests may have been edited, and may now need another protocol."""
        self.context.plan = plan
        for name in sorted(_protocols(plan) - set(self._drivers)):
            driver: Driver = extensions.find("protocols", name)(self.context)
            driver.check()
            await driver.prepare()
            self._drivers[name] = driver
        return self._drivers

    def reload_fixtures(self, plan: TestPlan) -> None:
        services = {service.id: service for service in plan.services}
        for table in (table for table in self.context.fixture_tables if table.takes_more):
            table.load(services[table.service_id].fixtures)

    async def listeners(self) -> list[tuple[Service, Listener]]:
        drivers = await self.drivers_for(self.context.plan)
        provider: Provider = extensions.find("providers", self.context.settings.provider)()
        return [(service, provider.boundary(service, drivers[service.kind])) for service in self.context.plan.services]

    async def close(self) -> None:
        for driver in self._drivers.values():
            await driver.close()
