"""The Compose command. It alone resolves a user's files, builds, and creates containers."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.model.errors import RunError
from harness.stack.isolate import Model
from harness.system.output import with_last_line
from harness.system.processes import Processes, tail_of


def file_variables(files: Sequence[Path]) -> dict[str, str]:
    """With these, a bare `docker compose` takes those files."""
    separator = "\n" if any(os.pathsep in str(file) for file in files) else os.pathsep
    return {"COMPOSE_FILE": separator.join(map(str, files)), "COMPOSE_PATH_SEPARATOR": separator}


class Compose:
    """`env` has the variables that its files may use."""

    def __init__(self, processes: Processes, log: Path, files: Sequence[Path], env: Mapping[str, str]) -> None:
        self.files = files
        self._processes = processes
        self._log = log
        self._env = env

    def overridden_by(self, file: Path) -> "Compose":
        return Compose(self._processes, self._log, [*self.files, file], self._env)

    async def resolve(self, services: Sequence[str] = (), *, all_profiles: bool = False) -> Model:
        command = ["docker", "compose", *["--profile=*"] * all_profiles, "config", "--format=json", *services]
        found = await self._processes.output(*command, env={**self._env, **file_variables(self.files)})
        if found.exit_code and ("unknown flag" in found.stderr or "not a docker command" in found.stderr):
            raise RunError("Docker Compose 2.24 or later is not installed; see `harness doctor`", found.stderr[:300])
        model: Model = json.loads(found.checked(f"reading {self.files[0].name}"))
        if not model.get("services"):
            raise RunError(f"{self.files[0].name} has no services")
        return model

    async def run(self, doing: str, *arguments: str) -> None:
        command, env = ["docker", "compose", "--ansi=never", *arguments], {**self._env, **file_variables(self.files)}
        if await self._processes.logged(command, self._log, env):
            said = tail_of(self._log)
            raise RunError(with_last_line(f"{doing} failed", said), said)
