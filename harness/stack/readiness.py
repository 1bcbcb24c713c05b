"""Starts containers as `depends_on` allows, without waiting for the next tick of a slow healthcheck."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from harness.model.errors import Death, RunError
from harness.stack import health
from harness.stack.containers import Container, describe_end
from harness.stack.engine import Engine
from harness.stack.isolate import Model
from harness.stack.ports import exposed_ports, listening_ports
from harness.system.waiting import together


class Readiness:
    """Only the engine calls a service unhealthy, so each check keeps all of its patience.

    `pending` says what is still awaited, for the message of a time limit. `early` has the services that were taken
    as healthy before the engine said so, and after how many seconds.
    """

    def __init__(self, engine: Engine, *, by_engine: bool) -> None:
        self.early: dict[str, float] = {}
        self.when_ready: defaultdict[str, list[Callable[[], Awaitable[None]]]] = defaultdict(list)
        self.pending: dict[str, str] = {}
        self._engine = engine
        self._by_engine = by_engine

    async def start_all(
        self,
        services: Model,
        containers: list[Container],
        start: Callable[[str, list[Container]], Awaitable[None]],
        may_exit: Collection[str],
    ) -> None:
        own = {name: [c for c in containers if c.service == name] for name in services}
        conditions: dict[tuple[str, str], asyncio.Task[None]] = {}

        async def reach(name: str, condition: str) -> None:
            if condition == "service_started":
                await together(*(dependency(*item) for item in (services[name].get("depends_on") or {}).items()))
                await start(name, own[name])
                return
            await once(name, "service_started")
            wait = self.completed if condition == "service_completed_successfully" else self.ready
            await together(*(wait(container) for container in own[name]))

        def once(name: str, condition: str) -> Awaitable[None]:
            if (name, condition) not in conditions:
                conditions[name, condition] = asyncio.create_task(reach(name, condition))
            return asyncio.shield(conditions[name, condition])

        async def dependency(name: str, need: Model) -> None:
            if name not in services:
                return
            await tolerating(not need.get("required", True), once(name, need["condition"]))
            if need["condition"] == "service_healthy" and need.get("required", True):
                await together(*(self._require_health(container) for container in own[name]))

        async def tolerating(failure_is_fine: bool, wait: Awaitable[None]) -> None:
            try:
                await wait
            except RunError:
                if not failure_is_fine:
                    raise

        try:
            await together(
                *(once(name, "service_started") for name in services),
                *(tolerating(name in may_exit, once(name, "service_healthy")) for name in services),
            )
        finally:
            for task in conditions.values():
                task.cancel()

    async def _inspect(self, container: Container) -> Any:
        return await self._engine.ask(self._engine.api.inspect_container, container.id)

    async def _ended(self, container: Container, what: str) -> RunError:
        return Death(*await self._engine.ask(describe_end, self._engine.api, container, what))

    async def _require_health(self, container: Container) -> None:
        found = await self._inspect(container)
        if not health.check_command(found):
            raise RunError(f"a service waits for {container.service} to be healthy, and it has no healthcheck; add one")
        if not found["State"]["Running"]:
            raise await self._ended(container, "exited, though a service waits for it to be healthy")

    async def _has_finished(self, container: Container, state: dict[str, Any]) -> bool:
        if state["Running"]:
            return False
        if state["ExitCode"]:
            raise await self._ended(container, f"died with exit code {state['ExitCode']}")
        return True

    async def completed(self, container: Container) -> None:
        self.pending[container.name] = "has not finished"
        while not await self._has_finished(container, (await self._inspect(container))["State"]):
            await asyncio.sleep(0.03)
        self.pending.pop(container.name, None)

    async def ready(self, container: Container) -> None:
        began = time.monotonic()
        probe: asyncio.Task[bool] | None = None
        next_probe = began
        try:
            while not await self._has_finished(container, (found := await self._inspect(container))["State"]):
                status = (found["State"].get("Health") or {}).get("Status")
                if not health.check_command(found) or status == "healthy":
                    break
                if status == "unhealthy":
                    raise await self._ended(container, "restarted" if found["State"]["Restarting"] else "is unhealthy")
                self.pending.setdefault(container.name, "is not healthy yet")
                if probe and probe.done():
                    if probe.result():
                        self.early[container.name] = time.monotonic() - began
                        break
                    # Probing costs the service something, so a slow starter is asked less often.
                    probe, next_probe = None, time.monotonic() + min(1.0, (time.monotonic() - began) / 5)
                if probe is None and not self._by_engine and time.monotonic() >= next_probe:
                    probe = asyncio.create_task(self._passes_early(container, found))
                await (asyncio.wait([probe], timeout=0.25) if probe else asyncio.sleep(0.03))
        finally:
            if probe:
                probe.cancel()
        for finish in self.when_ready[container.service]:
            await finish()
        self.pending.pop(container.name, None)

    async def _passes_early(self, container: Container, found: dict[str, Any]) -> bool:
        """A database that is setting itself up can pass its check on a socket, and a broker on a side port."""
        exposed = exposed_ports(found)
        if exposed and not exposed <= (await listening_ports(self._engine, container, found) or set()):
            return False
        outcome = await health.probe(self._engine, container, found)
        self.pending[container.name] = f"is not healthy yet ({outcome.said})"
        return outcome.passed
