"""Healthchecks, run now rather than at the engine's next tick."""

import asyncio
from typing import Any, NamedTuple

from harness.model.errors import Death
from harness.stack.containers import Container, describe_end, execute
from harness.stack.engine import Engine, EngineRefusal
from harness.stack.project import ComposeProject
from harness.system.waiting import together, until

_DEFAULT_CHECK_NANOSECONDS = 30 * 10**9


class Probe(NamedTuple):
    passed: bool
    said: str


def check_command(found: dict[str, Any]) -> list[str]:
    kind, *command = (found["Config"].get("Healthcheck") or {}).get("Test") or ["NONE"]
    if kind == "CMD-SHELL":
        return [*(found["Config"].get("Shell") or ["/bin/sh", "-c"]), *command]
    return command if kind == "CMD" else []


async def probe(engine: Engine, container: Container, found: dict[str, Any]) -> Probe:
    limit = (found["Config"]["Healthcheck"].get("Timeout") or _DEFAULT_CHECK_NANOSECONDS) / 1e9
    try:
        async with asyncio.timeout(limit):
            outcome = await engine.ask(execute, engine.api, container, check_command(found))
    except (EngineRefusal, TimeoutError) as error:
        return Probe(False, str(error) or "its check timed out")
    said = (outcome.stdout + outcome.stderr).strip()[-300:]
    return Probe(outcome.exit_code == 0, f"exit code {outcome.exit_code}: {said or 'no output'}")


async def require_healthy(project: ComposeProject, patience: float) -> None:
    """The engine may not yet have seen a service recover. One that a fault left down may make any other unhealthy."""
    engine, deaths = project.engine, project.deaths

    async def require(container: Container) -> None:
        found = await engine.ask(project.api.inspect_container, container.id)

        async def has_recovered() -> bool:
            return (await probe(engine, container, found)).passed

        if not await until(has_recovered, patience):
            raise Death(*await engine.ask(describe_end, project.api, container, "is unhealthy"))

    unhealthy = [] if deaths.left_down else await project.containers(health="unhealthy", status="running")
    await together(*(require(container) for container in unhealthy if container.service not in deaths.may_exit))
