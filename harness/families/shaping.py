"""A scenario's resolved Compose model, shaped for one run: its builds, its private data and its isolation."""

import asyncio
import copy
from pathlib import Path
from typing import NamedTuple

from harness.families.context import Context
from harness.families.definition import Definition
from harness.families.needs import check_services, fixed_names
from harness.stack.builds import Build, plan_builds
from harness.stack.data import use_private_copies
from harness.stack.engine import run_labels
from harness.stack.isolate import Isolation, Model


class Shaped(NamedTuple):
    """`resolved` is the model as Compose gave it. With `keeps_names`, a built image runs under its own name."""

    resolved: Model
    active: list[str]
    builds: list[Build]
    keeps_names: bool
    isolation: Isolation

    def _definition_of(self, name: str) -> object:
        service = self.resolved["services"].get(name) or {}
        uses = {
            key: [self.resolved[key][one["source"]] for one in service.get(key) or ()] for key in ("configs", "secrets")
        }
        return service, uses, name in self.active

    def services_unlike(self, other: "Shaped") -> set[str]:
        names = self.resolved["services"].keys() | other.resolved["services"].keys()
        tags = {build.service for build in set(self.builds) ^ set(other.builds)}
        return tags | {name for name in names if self._definition_of(name) != other._definition_of(name)}


async def shaped(context: Context, definition: Definition, copies: Path, copied: dict[Path, Path]) -> Shaped:
    """`copied` has the data directories that have their private copy in `copies` already."""
    layout, root = context.scenario.layout, Path(context.env["REPO_ROOT"])
    resolved, active = await definition.resolve()
    model = copy.deepcopy(resolved)
    check_services(context.scenario, model["services"])
    keeps_names = not context.invocation or definition.may_change_images()
    builds = plan_builds(model["services"], context.directory, layout.layers, keep_names=keeps_names)
    private = [context.results, context.files.path, *([context.directory] if layout.layers[1:] else [])]
    if layout.compose.home:
        shared = [root / name for name in definition.settings.shared]
        await asyncio.to_thread(use_private_copies, model, root, [*private, *shared], copies, copied)
    project, usual = context.env["COMPOSE_PROJECT_NAME"], definition.usual_project()
    isolation = Isolation(model, project, usual, run_labels(context.id), fixed_names(context.scenario), private)
    isolation.apply()
    return Shaped(resolved, active, builds, keeps_names, isolation)
