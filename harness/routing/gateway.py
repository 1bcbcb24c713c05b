"""On a native Linux engine: listen on the gateways of the run's own networks, and reach containers directly."""

from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.settings import Settings
from harness.stack.stack import Stack, can_bind
from harness.system.listener import LOOPBACK, Listener


class GatewayRouter:
    def __init__(self, stack: Stack, settings: Settings) -> None:
        self._stack = stack

    def can_serve(self, ports: list[int]) -> bool:
        return self._stack.is_local and all(can_bind(host, port) for host in self._stack.gateways for port in ports)

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        stack = self._stack
        if real := stack.running_service_named(name):
            remedy = "use `router: auto`, or another name"
            raise RunError(f"the gateway cannot take the name {name} from the service {real} in DNS; {remedy}")
        local = {}
        for port, listener in listeners.items():
            local[port] = (await listener.start([LOOPBACK, *(Address(host, port) for host in stack.gateways)]))[0]
        stack.name_host(name, {key: network.gateway for key, network in stack.networks.items() if network.gateway})
        return local

    async def reach(self, service: str, port: int) -> Address:
        stack = self._stack
        if (owner := stack.network_owner(service)) is None:
            return Address("127.0.0.1", port)
        found = await stack.engine.ask(stack.api.inspect_container, (await stack.containers(owner))[0].id)
        for link in found["NetworkSettings"]["Networks"].values():
            if link["IPAddress"]:
                return Address(link["IPAddress"], port)
        raise ConnectionRefusedError(f"service {service} is {found['State']['Status']}, and has no address")
