"""The default Router: the gateway wherever it can serve, and a relay for the rest."""

from harness.model.base import Address
from harness.model.settings import Settings
from harness.routing.gateway import GatewayRouter
from harness.routing.relay import RelayRouter
from harness.routing.socat import Relay
from harness.stack.stack import Stack
from harness.system.listener import Listener


class AutomaticRouter:
    def __init__(self, stack: Stack, settings: Settings) -> None:
        self._stack = stack
        self._settings = settings
        self._gateway = GatewayRouter(stack, settings)
        self._relay = RelayRouter(stack, settings)
        self._for_dns: Relay | None = None

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        if self._stack.running_service_named(name) or not self._gateway.can_serve(list(listeners)):
            return await self._relay.offer(name, listeners)
        if name in self._stack.boundary_names:
            self._answer_in_dns(name, list(listeners))
        return await self._gateway.offer(name, listeners)

    def _answer_in_dns(self, name: str, ports: list[int]) -> None:
        """DNS can name only a container. A call that missed a boundary would pass for one that was never made."""
        stack = self._stack
        if self._for_dns is None:
            relay = self._for_dns = Relay(stack, self._settings)
            stack.before_services.append(lambda: relay.start(list(stack.networks)))
        self._for_dns.targets |= {port: Address(stack.gateways[0], port) for port in ports}
        stack.name_container(name, self._for_dns.name)

    async def reach(self, service: str, port: int) -> Address:
        return await (self._gateway if self._stack.is_local else self._relay).reach(service, port)
