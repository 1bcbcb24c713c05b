"""Where the gateway cannot serve: relays carry connections in and out of the run's networks."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.settings import Settings
from harness.routing.passing import OtherPorts
from harness.routing.reachability import why_out_of_reach
from harness.routing.socat import Relay
from harness.stack.isolate import Model
from harness.stack.stack import Stack
from harness.system.listener import LOOPBACK, Listener

_DESKTOP_HOST = "host.docker.internal"


def _datagram_ports(service: Model) -> set[int]:
    published = {port["target"] for port in service.get("ports") or () if port.get("protocol") == "udp"}
    exposed = (str(port).removesuffix("/udp") for port in service.get("expose") or () if str(port).endswith("/udp"))
    return published | {int(port) for port in exposed if port.isdigit()}


@asynccontextmanager
async def _refusing(relay: Relay, port: int) -> AsyncIterator[None]:
    target = relay.targets[port]
    await relay.change({}, [port])
    yield
    await relay.change({port: target})


class RelayRouter:
    def __init__(self, stack: Stack, settings: Settings) -> None:
        self._stack = stack
        self._settings = settings
        self._inbound: dict[tuple[str, int], Address] = {}

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        stack, local = self._stack, {}
        if not stack.is_local:
            await self._require_way_back(name)
        relay, real = Relay(stack, self._settings), stack.running_service_named(name)
        for port, listener in listeners.items():
            bound = await listener.start([LOOPBACK, Address(stack.gateways[0], 0)] if stack.is_local else [LOOPBACK])
            local[port] = bound[0]
            relay.targets[port] = bound[1] if stack.is_local else Address(_DESKTOP_HOST, bound[0].port)
            stack.refusals[name, port] = partial(_refusing, relay, port)
        datagrams = [Address(real, port) for port in _datagram_ports(stack.services[real])] if real else []
        links = (await relay.start(list(stack.networks), datagrams=datagrams))["NetworkSettings"]["Networks"]
        code, said = await relay.run("socat", "-u", "/dev/null", f"TCP:{relay.targets[port]},connect-timeout=5")
        if code:
            cause = "a firewall, or an engine on another machine"
            raise RunError(f"containers cannot reach this machine, so not {name} either; look for {cause}", said)
        stack.name_host(name, {key: links[network.name]["IPAddress"] for key, network in stack.networks.items()})
        stack.name_container(name, relay.name)
        if real:
            others = OtherPorts(stack, relay, real, listeners)
            stack.readiness.when_ready[real].append(others.catch_up)
            stack.alongside(others.follow())
        return local

    async def _require_way_back(self, name: str) -> None:
        """The engine's bridges are not this machine's, and only a desktop engine has a name that leads back here."""
        if cause := await self._stack.engine.ask(why_out_of_reach, self._stack.api):
            remedy = "run the harness directly on a machine whose Docker engine runs as root, or with Docker Desktop"
            raise RunError(f"containers cannot reach this process, so not {name} either: {cause}; {remedy}")

    async def reach(self, service: str, port: int) -> Address:
        """The relay finds the service by name on each connection, so it outlasts the service's restarts."""
        stack = self._stack
        if (owner := stack.network_owner(service)) is None:
            return Address("127.0.0.1", port)
        if (owner, port) not in self._inbound:
            networks = [key for key in stack.services[owner].get("networks") or () if key in stack.networks]
            if not networks:
                raise RunError(f"service {service} is on none of the run's networks, so a relay cannot reach it")
            relay = Relay(stack, self._settings)
            relay.targets[port] = Address(owner, port)
            published = (await relay.start(networks[:1], publish=port))["NetworkSettings"]["Ports"][f"{port}/tcp"]
            self._inbound[owner, port] = Address("127.0.0.1", int(published[0]["HostPort"]))
        return self._inbound[owner, port]
