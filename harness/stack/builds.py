"""Builds each distinct image once for each command, after those that it may be built on."""

import hashlib
import json
from collections.abc import Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from harness.stack.compose import Compose
from harness.stack.isolate import Model, escaped, literal
from harness.system.turns import Waiting, turn

_PROJECT = "scenario-harness-build"


class Build(NamedTuple):
    """`tag` stands for the recipe. `name` is the service's own image, on which another may be built."""

    service: str
    tag: str
    name: str | None


def _in_order(services: Model) -> list[str]:
    def needs(service: Model) -> list[str]:
        contexts = ((service.get("build") or {}).get("additional_contexts") or {}).values()
        return [*(service.get("depends_on") or ()), *(one.removeprefix("service:") for one in contexts)]

    order = TopologicalSorter({name: sorted(set(needs(one)) & set(services)) for name, one in services.items()})
    return [name for name in order.static_order() if services[name].get("build")]


def plan_builds(services: Model, merged: Path, layers: Sequence[Path], *, keep_names: bool) -> list[Build]:
    """Each service then runs its recipe's tag, so that no other run can change its image, unless it keeps its name."""
    builds, recipes = [], {}
    for name in (order := _in_order(services)):
        build = services[name]["build"]
        if (context := Path(literal(build.get("context", ".")))).is_relative_to(merged):
            holders = [path for layer in layers if (path := layer / context.relative_to(merged)).exists()]
            if len(holders) == 1:
                build["context"] = escaped(holders[0])
        recipe = [build, services[name].get("platform"), services[name].get("image")]
        recipes[name] = json.dumps(recipe, sort_keys=True).replace(str(merged), str(layers[-1]))
    # Any of these may be the base of any other.
    bases = {recipes[name] for name in order if services[name].get("image") or services[name]["build"].get("tags")}
    for name in order:
        digest = hashlib.sha256(json.dumps([recipes[name], sorted(bases)]).encode()).hexdigest()
        builds.append(Build(name, f"{_PROJECT}:{digest[:16]}", services[name].get("image")))
    for name, tag, image in builds:
        if not (image and keep_names):
            users = [services[name], *(one for one in services.values() if image and one.get("image") == image)]
            for service in users:
                service.update(image=tag, pull_policy="never")
            if image:
                services[name]["build"]["tags"] = [*services[name]["build"].get("tags", ()), image]
    return builds


async def build_all(
    compose: Compose, builds: Sequence[Build], invocation: str, waiting: Waiting, *, again: bool
) -> None:
    """Images that have names of their own are built in one turn, or one could be built on another run's."""
    first: dict[str, str] = {}
    for build in builds:
        first.setdefault(build.tag, build.service)
    named = any(build.name for build in builds)
    for tags in [list(first)] if named else [[tag] for tag in first]:
        async with turn("building images" if named else f"the build {tags[0]}", waiting) as note:
            done, wanted = note.read_text().split() if note.exists() else [], [f"{invocation}/{tag}" for tag in tags]
            if again or not set(wanted) <= set(done):
                for tag in tags:
                    # Under one project for all runs, so that the labels do not make each image a new one.
                    await compose.run(f"building {first[tag]}", "-p", _PROJECT, "build", first[tag])
                note.write_text(" ".join([*done, *wanted][-1000:]))
