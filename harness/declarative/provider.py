"""What stands behind each service of an Environment."""

from typing import Protocol

from harness.model.resources import Service
from harness.protocols.driver import Driver
from harness.system.listener import Listener


class Provider(Protocol):
    def boundary(self, service: Service, driver: Driver) -> Listener: ...


class LocalProvider:
    """The protocol's own mock or proxy, in this process."""

    def boundary(self, service: Service, driver: Driver) -> Listener:
        return driver.boundary(service)
