"""A scenario's Compose files, and the variables with which Compose reads them."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.families.context import Context
from harness.load.compose_files import compose_variables
from harness.load.documents import load_plain
from harness.load.mounts import local_paths
from harness.load.project import Project
from harness.model.errors import RunError
from harness.model.scenario import ComposeSettings
from harness.stack.compose import Compose
from harness.stack.isolate import Model


class Definition:
    """The files never see the variables that the run sets later on, such as the sinks' addresses on this machine."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._run_variables = dict(context.processes.env.maps[0])

    @property
    def settings(self) -> ComposeSettings:
        return self._context.scenario.layout.settings.compose or ComposeSettings()

    @property
    def _files(self) -> list[Path]:
        layout = self._context.scenario.layout

        def merged(file: Path) -> Path:
            layer = next((layer for layer in reversed(layout.layers) if file.is_relative_to(layer)), None)
            return self._context.directory / file.relative_to(layer) if layer else file

        return list(map(merged, layout.compose_files))

    @property
    def _env_files(self) -> list[Path]:
        """Later ones win."""
        folders = (self._files[0].parent, self._context.scenario.layout.compose.home, self._context.directory)
        return [folder / ".env" for folder in dict.fromkeys(folders) if folder and (folder / ".env").is_file()]

    def _text(self) -> str:
        return "\n".join(file.read_text(errors="replace") for file in (*self._files, *self._env_files))

    def variables(self) -> dict[str, str]:
        """What makes Compose, in the scenario's directory, read the files as it would in their own."""
        chosen = {"COMPOSE_PROFILES": ",".join(self.settings.profiles)}
        is_usual = self._env_files in ([], [self._files[0].with_name(".env")])
        if not is_usual and "COMPOSE_ENV_FILES" not in self._context.processes.env.maps[1]:
            chosen["COMPOSE_ENV_FILES"] = ",".join(map(str, self._env_files))
        return {name: value for name, value in chosen.items() if value}

    def compose(self, env: Mapping[str, str] | None = None) -> Compose:
        context = self._context
        env = env or {**context.processes.env.maps[1], **self._run_variables}
        return Compose(context.processes, context.log("up"), self._files, {**env, **self.variables()})

    async def resolve(self, env: Mapping[str, str] | None = None) -> tuple[Model, list[str]]:
        """The model, and the services that start. A script may start any other too."""
        compose, layout = self.compose(env), self._context.scenario.layout

        async def whole() -> Model | None:
            # What an inactive profile lacks is no concern of this run.
            with suppress(RunError):
                if layout.scripts and (self.settings.services or re.search("profiles|include|extends", self._text())):
                    return await compose.resolve(all_profiles=True)
            return None

        active, everything = await asyncio.gather(compose.resolve(self.settings.services), whole())
        return everything or active, list(active["services"])

    async def as_scripts_resolve(self) -> Model | None:
        """None unless one of those later variables could make it differ."""
        env, text = self._context.env, self._text()
        later = self._context.processes.env.maps[0].keys() - self._run_variables.keys()
        could_differ = re.search("include|extends", text) or any(name in text for name in later)
        return (await self.resolve(dict(env)))[0] if self._context.scenario.layout.scripts and could_differ else None

    def inputs(self) -> object:
        """It changes whenever `resolve` could give something else, and costs far less."""
        layout, env = self._context.scenario.layout, self._context.processes.env.maps[1]
        root = Project(Path(env["REPO_ROOT"]), self._context.settings)
        used = [path for path in local_paths(root, layout) if path.kind in ("include", "extends", "env_file")]
        files = [*self._files, *self._env_files, *(one for path in used for one in path.candidates if one.is_file())]
        texts = [file.read_bytes() for file in files]
        words = set(re.findall(r"\w+", b" ".join(texts).decode(errors="replace")))
        variables = {name: value for name, value in env.items() if name in words or name.startswith("COMPOSE_")}
        return (texts, variables) if all(path.is_certain for path in used) else object()

    def may_change_images(self) -> bool:
        """Whether a script's own `docker compose`, with other variables, could mean another image."""
        return bool(self._context.scenario.layout.scripts and re.search(r"\bimage:[^\n,]*\$", self._text()))

    def usual_project(self) -> str:
        names = [compose_variables(file).get("COMPOSE_PROJECT_NAME") for file in self._env_files]
        folder = self._context.scenario.layout.compose.home or self._context.scenario.layout.directory
        by_folder = re.sub(r"[^a-z0-9_-]", "", folder.name.lower()).lstrip("_-")
        models = (load_plain(file).value for file in self._files)
        written = [str(model.get("name") or "") for model in models if isinstance(model, dict)]
        return next((name for name in reversed([*written, *names]) if name and "$" not in name), by_folder)
