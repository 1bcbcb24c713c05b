"""The Compose command. It alone resolves a user's files, builds, and creates containers."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.model.errors import RunError
from harness.system.output import with_last_line
from harness.system.processes import Processes, tail_of


class Compose:
    def __init__(self, processes: Processes, log: Path) -> None:
        self._processes = processes
        self._log = log

    async def resolve(self, files: Sequence[Path], env: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
        """The model with all of its profiles, which a script may call for, and the services that start."""
        command = ["docker", "compose", *(f"--file={file}" for file in files)]
        found = await self._processes.output(*command, "--profile=*", "config", "--format=json", env=env)
        if found.exit_code:
            # What an inactive profile lacks is no concern of this run.
            found = await self._processes.output(*command, "config", "--format=json", env=env)
        if found.exit_code and ("unknown flag" in found.stderr or "not a docker command" in found.stderr):
            raise RunError("Docker Compose 2.24 or later is not installed; see `harness doctor`", found.stderr[:300])
        model = json.loads(found.checked(f"reading {files[0].name}"))
        with self._log.open("a", encoding="utf-8") as log:
            log.write(found.stderr)
        if not model.get("services"):
            raise RunError(f"{files[0].name} has no services")
        if not any(service.get("profiles") for service in model["services"].values()):
            return model, list(model["services"])
        active = await self._processes.output(*command, "config", "--services", env=env)
        return model, active.checked(f"reading {files[0].name}").split()

    async def run(self, doing: str, *arguments: str) -> None:
        """On the rewritten model, which COMPOSE_FILE names."""
        if await self._processes.logged(["docker", "compose", "--ansi=never", *arguments], self._log):
            said = tail_of(self._log)
            raise RunError(with_last_line(f"{doing} failed", said), said)
