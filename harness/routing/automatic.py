"""The default Router: the gateway wherever it can serve, and a relay for the rest."""

from harness.model.base import Address
from harness.model.settings import Settings
from harness.routing.gateway import GatewayRouter
from harness.routing.relay import RelayRouter
from harness.stack.stack import Stack
from harness.system.listener import Listener


class AutomaticRouter:
    def __init__(self, stack: Stack, settings: Settings) -> None:
        self._stack = stack
        self._gateway = GatewayRouter(stack, settings)
        self._relay = RelayRouter(stack, settings)

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        router = self._gateway if self._gateway.can_serve(list(listeners)) else self._relay
        return await router.offer(name, listeners)

    async def reach(self, service: str, port: int) -> Address:
        return await (self._gateway if self._stack.is_local else self._relay).reach(service, port)
