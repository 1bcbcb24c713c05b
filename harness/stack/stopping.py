"""Stops services as a user would: each with its own signal, and dependants first."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.model.errors import RunError
from harness.stack.containers import Container
from harness.stack.engine import EngineRefusal
from harness.stack.ports import local_process
from harness.stack.project import ComposeProject
from harness.system.waiting import together

_GRACE_SECONDS = 2
_KILLED = 137
# They wait for signals without catching or blocking them.
_INITS = ("docker-init", "tini", "tini-static", "dumb-init", "catatonit", "s6-svscan", "systemd", "init", "runit")
_LINUX_SIGNALS = {"HUP": 1, "INT": 2, "QUIT": 3, "USR1": 10, "USR2": 12, "TERM": 15, "WINCH": 28, "PWR": 30}


async def stop_services(project: ComposeProject, since: float) -> bool:
    """Whether all that have ended since that time did so by themselves, and there was one."""
    containers = await project.containers()
    codes: dict[str, int] = {}
    stopping: dict[str, asyncio.Task[None]] = {}

    async def stop(name: str) -> None:
        dependants = {container.service for container in containers if name in container.depends_on}
        await asyncio.gather(*(asyncio.shield(stopping[other]) for other in dependants))
        await together(
            *(stop_container(project, container, codes) for container in containers if container.service == name)
        )

    for name in {container.service for container in containers}:
        stopping[name] = asyncio.create_task(stop(name))
    await together(*stopping.values())
    codes = {name: code for name, (at, code) in project.deaths.exits.items() if at >= since} | codes
    return bool(codes) and _KILLED not in codes.values()


async def stop_container(project: ComposeProject, container: Container, codes: dict[str, int]) -> None:
    engine, api = project.engine, project.api
    # It may end, or be removed, at any moment.
    with suppress(EngineRefusal):
        found = await engine.ask(api.inspect_container, container.id)
        if not found["State"]["Running"]:
            return
        # As under Compose, a hook that fails does not keep its service alive.
        with suppress(RunError):
            await project.run_hooks(container, "pre_stop")
        if await _ignores_its_signal(project, found):
            # Removing it kills it, but that must not wait for the others.
            codes[container.id] = _KILLED
            await engine.change(api.kill, container.id)
            return
        grace = found["Config"].get("StopTimeout")
        await engine.change(api.stop, container.id, timeout=_GRACE_SECONDS if grace is None else grace)
        codes[container.id] = (await engine.ask(api.inspect_container, container.id))["State"]["ExitCode"]


async def _ignores_its_signal(project: ComposeProject, found: dict[str, Any]) -> bool:
    """The kernel gives a container's first process only the signals that it catches or waits for."""
    name = str(found["Config"].get("StopSignal") or "TERM").upper().removeprefix("SIG")
    number, process = int(name) if name.isdigit() else _LINUX_SIGNALS.get(name), local_process(found)
    if not (number and process) or found["HostConfig"].get("Init") or not _is_deaf(process, number):
        return False
    with suppress(OSError):
        if (waits_in := (process / "wchan").read_text()) != "0":
            return "sigtimedwait" not in waits_in
    # One that waits for the signal shows it as blocked again once it has been woken.
    await project.engine.change(project.api.kill, found["Id"], number)
    await asyncio.sleep(0.03)
    return _is_deaf(process, number)


def _is_deaf(process: Path, number: int) -> bool:
    try:
        status = dict(re.findall(r"(?m)^(\w+):\s*(.*)$", (process / "status").read_text(errors="replace")))
    except OSError:
        return False
    is_first = status.get("NSpid", "").split()[1:][-1:] == ["1"]
    heeded = int(status["SigCgt"], 16) | int(status["SigBlk"], 16)
    return is_first and status["Name"] not in _INITS and not heeded >> (number - 1) & 1
