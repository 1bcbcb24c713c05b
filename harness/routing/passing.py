"""A relay that has taken a service's name passes that service's other ports on to it."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from harness.model.base import Address
from harness.model.errors import RunError
from harness.routing.socat import Relay
from harness.stack.ports import exposed_ports, listening_ports, local_process
from harness.stack.stack import Stack

_POLL_SECONDS, _REMOTE_POLL_SECONDS = 0.1, 1.0


class OtherPorts:
    """Each is open at the relay just while the service listens on it, so that a wait for a port keeps its meaning."""

    def __init__(self, stack: Stack, relay: Relay, service: str, taken: Collection[int]) -> None:
        self._stack = stack
        self._relay = relay
        self._service = service
        self._taken = set(taken)
        self._pause = _POLL_SECONDS
        self._looking = asyncio.Lock()

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(self._pause)
            await self.catch_up()

    async def catch_up(self) -> None:
        stack = self._stack
        # The service may not exist yet, or may be going.
        with suppress(RunError):
            async with self._looking:
                ports: set[int] = set()
                for container in await stack.containers(status="running"):
                    if container.service == self._service:
                        found = await stack.engine.ask(stack.api.inspect_container, container.id)
                        listening = await listening_ports(stack.engine, container, found)
                        ports |= exposed_ports(found) if listening is None else listening
                        self._pause = _POLL_SECONDS if local_process(found) else _REMOTE_POLL_SECONDS
                opened = {port: Address(self._service, port) for port in ports - self._taken}
                await self._relay.change(opened, set(self._relay.targets) - ports - self._taken)
