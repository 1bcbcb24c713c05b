"""Where the gateway cannot serve: small socat containers carry connections in and out of the run's networks."""

import shlex
from collections.abc import Sequence
from typing import Any

from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.settings import Settings
from harness.stack.containers import Container, execute
from harness.stack.engine import EngineRefusal
from harness.stack.networks import Network
from harness.stack.stack import Stack
from harness.system.listener import LOOPBACK, Listener
from harness.system.waiting import until

_DESKTOP_HOST = "host.docker.internal"


class RelayRouter:
    def __init__(self, stack: Stack, settings: Settings) -> None:
        self._stack = stack
        self._image = settings.relay_image
        self._inbound: dict[tuple[str, int], Address] = {}

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        stack = self._stack
        local, targets = {}, {}
        for port, listener in listeners.items():
            bound = await listener.start([LOOPBACK, Address(stack.gateways[0], 0)] if stack.is_local else [LOOPBACK])
            local[port] = bound[0]
            targets[port] = bound[1] if stack.is_local else Address(_DESKTOP_HOST, bound[0].port)
        relay = await self._start(targets, list(stack.networks.values()))
        probe = ["socat", "-u", "/dev/null", f"TCP:{next(iter(targets.values()))},connect-timeout=5"]
        tried = await stack.engine.ask(execute, stack.api, Container(relay["Id"], name, name), probe)
        if tried.exit_code:
            cause = "a firewall, a rootless or remote engine, or a harness inside a container"
            raise RunError(
                f"containers cannot reach this machine, so not {name} either; look for {cause}", tried.stderr
            )
        links = (await stack.engine.ask(stack.api.inspect_container, relay))["NetworkSettings"]["Networks"]
        stack.name_host(name, {key: links[network.name]["IPAddress"] for key, network in stack.networks.items()})
        return local

    async def reach(self, service: str, port: int) -> Address:
        """The relay finds the service by name on each connection, so it outlasts the service's restarts."""
        stack = self._stack
        if (owner := stack.network_owner(service)) is None:
            return Address("127.0.0.1", port)
        if (owner, port) not in self._inbound:
            networks = [
                stack.networks[key] for key in stack.services[owner].get("networks") or () if key in stack.networks
            ]
            if not networks:
                raise RunError(f"service {service} is on none of the run's networks, so a relay cannot reach it")
            relay = await self._start({port: Address(owner, port)}, networks[:1], publish=port)
            published = await stack.engine.ask(stack.api.port, relay, port)
            self._inbound[owner, port] = Address("127.0.0.1", int(published[0]["HostPort"]))
        return self._inbound[owner, port]

    async def _start(
        self,
        targets: dict[int, Address],
        networks: Sequence[Network],
        publish: int | None = None,
    ) -> Any:
        engine, api = self._stack.engine, self._stack.api
        await self._pull()
        commands = [
            shlex.join(
                [
                    "socat",
                    "-d",
                    "-d",
                    "-t",
                    "600",
                    f"TCP-LISTEN:{port},fork,reuseaddr,nodelay,backlog=1024",
                    f"TCP:{target},nodelay",
                ]
            )
            for port, target in targets.items()
        ]
        # An internal network alone has no way to the host, and publishes no port.
        needs_bridge = all(network.internal for network in networks) and bool(publish or not self._stack.is_local)
        config = api.create_host_config(
            network_mode="bridge" if needs_bridge else networks[0].name,
            port_bindings={publish: ("127.0.0.1",)} if publish else None,
        )
        relay = await engine.change(
            api.create_container,
            self._image,
            entrypoint=["sh", "-c", " & ".join([*commands, "wait"])],
            user="0",
            ports=[publish] if publish else None,
            labels=self._stack.labels,
            host_config=config,
        )
        for network in networks if needs_bridge else networks[1:]:
            await engine.change(api.connect_container_to_network, relay["Id"], network.id)
        await engine.change(api.start, relay)
        await self._await_listening(relay, len(targets))
        return relay

    async def _await_listening(self, relay: Any, count: int) -> None:
        engine, api = self._stack.engine, self._stack.api

        async def listening() -> bool:
            running = (await engine.ask(api.inspect_container, relay))["State"]["Running"]
            said = (await engine.ask(api.logs, relay)).decode(errors="replace")
            if not running:
                raise RunError(
                    f"the relay image {self._image} must have sh and socat; set relay_image to one that does", said
                )
            return bool(said.count("listening on") >= count)

        if not await until(listening, 20):
            raise RunError(f"a relay from the image {self._image} did not begin to listen")

    async def _pull(self) -> None:
        if not await self._stack.has_image(self._image):
            try:
                await self._stack.engine.ask(self._stack.api.pull, self._image)
            except EngineRefusal as refusal:
                remedy = "set relay_image in harness.yaml to an image that has socat"
                message = (
                    f"this run needs a relay, and its image {self._image} is missing and could not be pulled; {remedy}"
                )
                raise RunError(message, str(refusal)) from None
