"""A relay: a small container on the run's networks, in which socat carries connections."""

import asyncio
import ipaddress
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from docker.errors import NotFound

from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.settings import Settings
from harness.stack.containers import Container, execute
from harness.stack.engine import EngineRefusal
from harness.stack.stack import Stack
from harness.system.waiting import until

_SECONDS = 20


def _opening(port: int, target: Address) -> str:
    """The shell's own words alone, so that any image with socat will do."""
    socat = ["socat", "-t", "600", f"TCP-LISTEN:{port},fork,reuseaddr,nodelay,backlog=1024", f"TCP:{target},nodelay"]
    waiting = f"until listens {port:04X}; do kill -0 $! || exit 1; done"
    return f"{shlex.join(socat)} >/dev/null 2>&1 & echo $! > /tmp/{port}; {waiting}"


def _closing(port: int) -> str:
    return f"read pid < /tmp/{port}; kill -9 $pid; while listens {port:04X}; do :; done"


def _script(*commands: str) -> str:
    listens = 'while read n at to state rest; do [ "$at $state" = "00000000:$1 0A" ] && return; done < /proc/net/tcp'
    return "\n".join([f"listens() {{ {listens}; return 1; }}", *commands])


class Relay:
    """Its name is known at once, so that services can be linked to it while it starts."""

    def __init__(self, stack: Stack, settings: Settings) -> None:
        stack.relay_count += 1
        self.name = f"{stack.project}-relay{stack.relay_count}"
        self.targets: dict[int, Address] = {}
        self._stack = stack
        self._wanted_image = settings.relay_image
        self._may_borrow = settings.relay_image == Settings().relay_image
        self._place = stack.relay_count
        self._changing = asyncio.Lock()

    async def start(
        self, networks: Sequence[str], publish: int | None = None, datagrams: Sequence[Address] = ()
    ) -> Any:
        """Carries `targets`. Returns what the engine knows of it."""
        stack, image = self._stack, await self._image()
        engine, api = stack.engine, stack.api
        carrying = [_opening(port, target) for port, target in self.targets.items()]
        carrying += [f"socat UDP-RECVFROM:{to.port},fork UDP-SENDTO:{shlex.quote(str(to))} &" for to in datagrams]
        # An internal network alone has no way to the host, and publishes no port.
        is_closed = all(stack.networks[key].internal for key in networks) and bool(publish or not stack.is_local)
        first = "bridge" if is_closed else stack.networks[networks[0]].name
        endpoint = {first: api.create_endpoint_config(ipv4_address=None if is_closed else self._address(networks[0]))}
        await engine.change(
            api.create_container,
            image,
            name=self.name,
            entrypoint=["sh", "-c", _script(*carrying, "echo relaying", "while read line; do :; done")],
            stdin_open=True,
            detach=True,
            user="0",
            healthcheck={"test": ["NONE"]},
            ports=[publish] if publish else None,
            labels=stack.labels | {"com.docker.compose.project": "", "com.docker.compose.service": ""},
            networking_config=api.create_networking_config(endpoint),
            host_config=api.create_host_config(
                network_mode=first, port_bindings={publish: ("127.0.0.1",)} if publish else None
            ),
        )
        for key in networks if is_closed else networks[1:]:
            connect = api.connect_container_to_network
            await engine.change(connect, self.name, stack.networks[key].id, ipv4_address=self._address(key))
        await engine.change(api.start, self.name)
        if not await until(self._is_relaying, _SECONDS):
            raise RunError(f"a relay from the image {image} did not begin to listen")
        return await engine.ask(api.inspect_container, self.name)

    def _address(self, network: str) -> str | None:
        """Where services have fixed addresses, it takes one from the far end, and else any."""
        links = ((one.get("networks") or {}).get(network) or {} for one in self._stack.services.values())
        fixed, own = {link.get("ipv4_address") for link in links} - {None}, self._stack.networks[network]
        if not fixed or not own.subnet:
            return None
        last = ipaddress.ip_network(own.subnet).broadcast_address
        candidates = (str(last - back) for back in range(1, len(fixed) + self._place + 2))
        return [one for one in candidates if one not in (*fixed, own.gateway)][self._place - 1]

    async def _is_relaying(self) -> bool:
        engine, api = self._stack.engine, self._stack.api
        running = (await engine.ask(api.inspect_container, self.name))["State"]["Running"]
        said = (await engine.ask(api.logs, self.name)).decode(errors="replace")
        if not running:
            remedy = "set relay_image to one that does"
            raise RunError(f"the relay image {self._wanted_image} must have sh and socat; {remedy}", said)
        return "relaying" in said

    async def run(self, *command: str) -> tuple[int, str]:
        done = await self._stack.engine.ask(execute, self._stack.api, Container(self.name, "", self.name), command)
        return done.exit_code, done.stderr

    async def change(self, opened: Mapping[int, Address], closed: Collection[int] = ()) -> None:
        """When it returns, the closed ports refuse connections, and the opened ones take them."""
        async with self._changing:
            commands = [_closing(port) for port in closed if self.targets.pop(port, None)]
            commands += [_opening(port, target) for port, target in opened.items() if port not in self.targets]
            self.targets |= opened
            if commands and (done := await self.run("sh", "-c", _script(*commands)))[0]:
                raise RunError("a relay could not change its ports", done[1])

    async def _image(self) -> str:
        stack, wanted = self._stack, self._wanted_image
        if stack.relay_image is None and not await stack.has_image(wanted):
            stack.relay_image = await self._borrowed()
            try:
                if stack.relay_image is None:
                    await stack.engine.ask(stack.api.pull, wanted)
            except EngineRefusal as refusal:
                remedy = "set relay_image in harness.yaml to an image that has socat"
                message = f"this run needs a relay, and its image {wanted} is missing and could not be pulled; {remedy}"
                raise RunError(message, str(refusal)) from None
        stack.relay_image = stack.relay_image or wanted
        return stack.relay_image

    async def _borrowed(self) -> str | None:
        """An image of the stack that has socat spares a pull."""
        stack = self._stack
        images = {one.get("image") for one in stack.services.values()} - {None} if self._may_borrow else ()
        for image in sorted(images):
            with suppress(EngineRefusal):
                if await stack.engine.change(self._has_socat, image):
                    return str(image)
        return None

    def _has_socat(self, image: str) -> bool:
        api = self._stack.api
        unstarted = api.create_container(image, ["never-started"], labels=self._stack.labels, network_disabled=True)
        try:
            for path in ("/usr/bin/socat", "/bin/sh"):
                b"".join(api.get_archive(unstarted, path)[0])
        except NotFound:
            return False
        finally:
            api.remove_container(unstarted, force=True, v=True)
        return True
