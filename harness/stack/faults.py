"""Faults on a service, each confirmed against the engine's own state."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from harness.model.errors import RunError
from harness.stack.containers import Container
from harness.stack.stack import Stack
from harness.system.waiting import together, until

Inspected = dict[str, Any]
_CONFIRM_SECONDS = 10


@asynccontextmanager
async def service_fault(stack: Stack, kind: str, service: str, *, undo: bool) -> AsyncIterator[None]:
    """The fault holds inside the block. Afterwards, with `undo`, the service is ready again."""
    victims = [_Victim(stack, container) for container in await stack.containers(service)]
    for victim in victims if kind in ("kill", "restart") else ():
        stack.deaths.expect_death(victim.container)
    await together(*(victim.hit(kind) for victim in victims))
    yield
    if not undo:
        stack.deaths.left_down.add(service)
        return
    await together(*(victim.restore(kind) for victim in victims))
    stack.deaths.on_change(service)
    if kind in ("kill", "restart"):
        await together(*(stack.readiness.ready(victim.container) for victim in victims))


class _Victim:
    def __init__(self, stack: Stack, container: Container) -> None:
        self.container = container
        self._engine, self._api, self._id = stack.engine, stack.api, container.id
        self._run_hooks = stack.run_hooks
        self._links: dict[str, Inspected] = {}

    async def _inspect(self) -> Any:
        return await self._engine.ask(self._api.inspect_container, self._id)

    async def _confirm(self, what: str, holds: Callable[[Inspected], object]) -> None:
        async def confirmed() -> bool:
            return bool(holds(await self._inspect()))

        if not await until(confirmed, _CONFIRM_SECONDS):
            raise RunError(f"the engine does not confirm that {self.container.name} {what}")

    async def hit(self, kind: str) -> None:
        found = await self._inspect()
        if found["State"]["Status"] != "running":
            raise RunError(f"the {kind} of {self.container.name} hit nothing: it was {found['State']['Status']}")
        if kind == "pause":
            await self._engine.change(self._api.pause, self._id)
            await self._confirm("is paused", lambda now: now["State"]["Paused"])
        elif kind == "disconnect":
            self._links = {k: v for k, v in found["NetworkSettings"]["Networks"].items() if k not in ("host", "none")}
            if not self._links:
                raise RunError(f"the disconnect of {self.container.name} hit nothing: it is on no network of its own")
            for network in self._links:
                await self._engine.change(self._api.disconnect_container_from_network, self._id, network)
            await self._confirm("is disconnected", lambda now: not now["NetworkSettings"]["Networks"])
        else:
            if kind == "restart":
                await self._run_hooks(self.container, "pre_stop")
            await self._engine.change(self._api.kill if kind == "kill" else self._api.stop, self._id)
            await self._confirm("is down", lambda now: not now["State"]["Running"])

    async def restore(self, kind: str) -> None:
        if kind == "disconnect":
            for network, link in self._links.items():
                fixed = (link.get("IPAMConfig") or {}).get("IPv4Address")
                connect = self._api.connect_container_to_network
                links = [tuple(one.split(":", 1)) for one in link.get("Links") or ()]
                await self._engine.change(
                    connect, self._id, network, ipv4_address=fixed, aliases=link.get("Aliases"), links=links
                )
            await self._confirm(
                "is connected", lambda now: now["NetworkSettings"]["Networks"].keys() == self._links.keys()
            )
        else:
            await self._engine.change(self._api.unpause if kind == "pause" else self._api.start, self._id)
            await self._confirm("is back", lambda now: not now["State"]["Paused"] and now["State"]["Pid"])
            if kind != "pause":
                await self._run_hooks(self.container, "post_start")
