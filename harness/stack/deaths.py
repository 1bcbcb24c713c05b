"""Notices when a service dies: it exits non-zero, runs out of memory or restarts."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from docker.errors import NotFound

from harness.model.errors import Death, RunError
from harness.stack.containers import Container, describe_end, list_containers
from harness.stack.engine import ENGINE_ERRORS, PROJECT_LABEL, Engine


def _died(code: int) -> str:
    remedy = "though it has a healthcheck or ports; if it is a job, name it in may_exit"
    return f"died with exit code {code}" if code else f"exited with code 0, {remedy}"


class DeathWatch:
    """`on_change` is told of each service that starts or stops, whose address may then be another."""

    def __init__(self, engine: Engine, project: str, may_exit: Collection[str]) -> None:
        self.on_death: Callable[[RunError], None] = lambda _: None
        self.on_change: Callable[[str], None] = lambda _: None
        self.may_exit = may_exit
        # Services that are plainly servers, for which exit 0 is a death too.
        self.servers: set[str] = set()
        self.left_down: set[str] = set()
        # By container: when it last ended, and with which code.
        self.exits: dict[str, tuple[float, int]] = {}
        self._engine = engine
        self._project = project
        self._expected: list[str] = []
        self._told_to_end: set[str] = set()
        self._restarts: dict[str, int] = {}

    async def start(self) -> None:
        loop, api = asyncio.get_running_loop(), self._engine.api
        filters = {
            "type": "container",
            "label": f"{PROJECT_LABEL}={self._project}",
            "event": ["die", "oom", "start", "restart", "kill"],
        }
        events = await self._engine.ask(api.events, decode=True, filters=filters)

        def watch() -> None:
            with suppress(*ENGINE_ERRORS):
                for event in events:
                    if container := Container.labelled(event["Actor"]["ID"], event["Actor"]["Attributes"]):
                        if event["Action"] != "kill":
                            loop.call_soon_threadsafe(self.on_change, container.service)
                        if death := self._death_in(event, container):
                            loop.call_soon_threadsafe(self.on_death, death)
            loop.call_soon_threadsafe(self.on_death, RunError("the Docker engine stopped answering during the run"))

        threading.Thread(target=watch, daemon=True).start()

    def expect_death(self, container: Container) -> None:
        """Just the one that a fault is about to cause."""
        self._expected.append(container.id)

    def _death_in(self, event: dict[str, Any], container: Container) -> RunError | None:
        action, code = event["Action"], event["Actor"]["Attributes"].get("exitCode", "0")
        if action in ("kill", "start"):
            (self._told_to_end.add if action == "kill" else self._told_to_end.discard)(container.id)
        if action == "die":
            self.exits[container.id] = time.time(), int(code)
        if action == "die" and container.id in self._expected:
            self._expected.remove(container.id)
            return None
        if container.service in self.may_exit or (action == "die" and self._is_being_replaced(container)):
            return None
        if action == "start":
            return self._death_by_state(container, only_restarts=True)
        what = {"oom": "ran out of memory", "restart": "restarted"}.get(action)
        if action == "die" and (code != "0" or self._must_stay(container)):
            what = _died(int(code))
        return Death(*describe_end(self._engine.api, container, what)) if what else None

    def _is_being_replaced(self, container: Container) -> bool:
        """By `docker compose up`, which creates the next one before it stops this one."""
        others = list_containers(self._engine.api, self._project) if container.id in self._told_to_end else []
        return any(other.name == container.name and other.id != container.id for other in others)

    def _must_stay(self, container: Container) -> bool:
        """A script may stop it, with `docker compose stop`."""
        return container.service in self.servers and container.id not in self._told_to_end

    def _death_by_state(self, container: Container, *, only_restarts: bool = False) -> RunError | None:
        try:
            found = self._engine.api.inspect_container(container.id)
        except NotFound:
            return None
        state = found["State"]
        is_wrong = state["ExitCode"] or self._must_stay(container)
        if state["Status"] in ("exited", "dead", "restarting") and is_wrong and not only_restarts:
            what = _died(state["ExitCode"])
        elif state["OOMKilled"]:
            what = "ran out of memory"
        elif found["RestartCount"] > self._restarts.get(container.id, 0) or state["Restarting"]:
            what = "restarted"
        else:
            return None
        return Death(*describe_end(self._engine.api, container, what))

    async def check(self) -> None:
        """By the engine's state, since an event may still be on its way."""
        for container in await self._engine.ask(list_containers, self._engine.api, self._project):
            excused = container.service in (*self.may_exit, *self.left_down)
            if not excused and (death := await self._engine.ask(self._death_by_state, container)):
                raise death

    async def forgive_restarts(self) -> None:
        """What a user did to a kept stack between two commands is not the run's concern."""
        api = self._engine.api
        for container in await self._engine.ask(list_containers, api, self._project):
            self._restarts[container.id] = (await self._engine.ask(api.inspect_container, container.id))["RestartCount"]
