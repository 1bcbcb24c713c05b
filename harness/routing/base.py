"""What a Router does."""

from typing import Protocol

from harness.model.base import Address
from harness.system.listener import Listener


class Router(Protocol):
    """Made with the run's Stack and the Settings, before any container exists."""

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        """Starts each listener so that containers reach it at `name:port`. Returns where this machine does."""

    async def reach(self, service: str, port: int) -> Address:
        """Where this machine reaches a service's container port, as of now."""
