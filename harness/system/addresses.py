"""Turns the names in a user's files into addresses that this process can connect to."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from harness.model.base import Address, format_duration
from harness.system.waiting import until

# A forwarder accepts at once, and closes only when it finds nothing behind it.
_FORWARDER_SECONDS = 0.1
_THIS_MACHINE = ("0.0.0.0", "127.0.0.1", "::", "::1")


def _is_this_machine(host: str) -> bool:
    return host in _THIS_MACHINE or host.rstrip(".").rpartition(".")[2] == "localhost"


class Addresses:
    """`offered` are the harness's own listeners. Any other name is a service of the stack, or is left as it is."""

    def __init__(self, deadline: float = 30) -> None:
        self.offered: dict[Address, Address] = {}
        # Where each host port of the Compose file leads, wherever the run has put it.
        self.published: dict[Address, Address] = {}
        self.service_named: Callable[[str], str | None] = lambda _: None
        self.reach: Callable[[str, int], Awaitable[Address]] | None = None
        # A little less, so that a wrong port is named before a request's own time limit hides it.
        self._patience = deadline * 0.9
        self._known: dict[tuple[str, int], Address] = {}
        self._first_reached_at = 0.0
        self._has_accepted: set[tuple[str, int]] = set()
        self._asking: defaultdict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    def forget(self, service: str) -> None:
        """After a restart, its address may be another, and it may need a moment to listen again."""
        self._known.clear()
        self._has_accepted = {key for key in self._has_accepted if key[0] != service}

    def first_reached_at(self) -> float:
        """When the latest wait for a service to listen ended."""
        return self._first_reached_at

    def behind_host_port(self, address: Address) -> Address | None:
        hosts = (address.host, *_THIS_MACHINE) if _is_this_machine(address.host) else (address.host,)
        found = (self.published.get(Address(host, address.port)) for host in hosts) if self.published else ()
        return next(filter(None, found), None)

    async def resolve(self, address: Address, *, behind_boundary: bool = False) -> Address:
        """Raises OSError for a service that is not there. A proxy's target is never another offer of its own name."""
        if behind := self.behind_host_port(address):
            address, behind_boundary = behind, True
        service = self.service_named(address.host)
        if address in self.offered and not (behind_boundary and service):
            return self.offered[address]
        if service is None:
            return address
        key = service, address.port
        if key not in self._known:
            async with self._asking[key]:
                if key not in self._known:
                    self._known[key] = await self._first_connection(*key)
                    self._first_reached_at = time.monotonic()
        return self._known[key]

    async def _first_connection(self, service: str, port: int) -> Address:
        assert self.reach
        reach = self.reach
        target = await reach(service, port)

        async def accepts() -> bool:
            nonlocal target
            target = await reach(service, port)
            return await _accepts(target)

        if (service, port) not in self._has_accepted:
            self._has_accepted.add((service, port))
            if not await _accepts(target) and not await until(accepts, self._patience):
                waited = format_duration(self._patience)
                raise ConnectionRefusedError(
                    f"{service}:{port} accepted no connection in {waited}; is that its port, on 0.0.0.0?"
                )
        return target


async def _accepts(target: Address) -> bool:
    try:
        reader, writer = await asyncio.wait_for(asyncio.open_connection(*target), 1)
    except OSError:
        return False
    try:
        if target.host == "127.0.0.1":
            with suppress(TimeoutError):
                return bool(await asyncio.wait_for(reader.read(1), _FORWARDER_SECONDS))
        return True
    except OSError:
        return False
    finally:
        writer.close()
