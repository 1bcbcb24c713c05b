"""A scenario's files and settings, with those that it inherits."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
from yaml import Node

from harness import extensions
from harness.load.compose_files import ComposeFiles, find_compose_files
from harness.load.documents import from_node, keys_of, single_node, with_keys
from harness.load.nodes import line_of
from harness.load.project import Project
from harness.load.variables import Variables
from harness.model.base import Invalid
from harness.model.errors import Problem, Problems, Refused, suggestion
from harness.model.scenario import HOOKS, ID_PATTERN, PHASES, ScenarioSettings, Sink

_NO_STACK = ComposeFiles()
_OTLP_SINKS = (Sink("capture", "otlp-grpc", 4317), Sink("capture", "otlp-http", 4318))


@dataclass(frozen=True)
class Layout:
    """`layers` run from the furthest base to the scenario's own directory. Later ones win."""

    id: str
    layers: tuple[Path, ...]
    files: dict[str, Path]
    settings: ScenarioSettings
    compose: ComposeFiles = _NO_STACK

    @property
    def directory(self) -> Path:
        return self.layers[-1]

    def yaml(self, stem: str) -> Path | None:
        found = [self.files[name] for name in (f"{stem}.yaml", f"{stem}.yml") if name in self.files]
        return max(found, key=lambda path: self.layers.index(path.parent), default=None)

    def script(self, phase: str) -> Path | None:
        """An inherited run_workload.sh gives way to a nearer workload.yaml."""
        script, rival = self.files.get(f"{phase}.sh"), self.yaml("workload") if phase == "run_workload" else None
        outranked = script and rival and self.layers.index(rival.parent) > self.layers.index(script.parent)
        return None if outranked else script

    @property
    def scripts(self) -> list[Path]:
        return [script for phase in PHASES if (script := self.script(phase))]

    @property
    def compose_files(self) -> Sequence[Path]:
        return self.compose.files

    @property
    def family(self) -> str:
        prefix = self.id.partition("-")[0] if "-" in self.id else ""
        by_id = prefix if prefix in ("compose", "kind", "otlp") else None
        return self.settings.family or by_id or ("compose" if self.compose_files else "custom")

    @property
    def implementation(self) -> str:
        """The family whose defaults apply. The Compose file decides whether otlp and compose have a stack."""
        if self.family in ("otlp", "compose"):
            return "compose" if self.compose_files else "otlp"
        return self.family

    @property
    def has_services(self) -> bool:
        """Whether a command can run in one, or a fault hit it."""
        return bool(self.compose_files) or self.implementation not in ("custom", "otlp")

    @property
    def sinks(self) -> tuple[Sink, ...]:
        if self.settings.sinks is None:
            return _OTLP_SINKS if self.family == "otlp" else ()
        return self.settings.sinks

    @property
    def main_file(self) -> Path:
        """Where an annotation about the whole scenario goes."""
        candidates = [self.files.get("oracle.json"), self.yaml("scenario"), *self.compose_files, *self.scripts]
        own = [path for path in candidates if path and path.parent == self.directory]
        return own[0] if own else self.directory

    def problem(self, message: str, *path: str | int) -> Problem:
        """About a setting, in the file that sets it."""
        for layer in reversed(self.layers):
            if (own := _Layer.at(layer)).node and path[0] in own.given_keys():
                return own.problem(message, *path)
        return Problem(message, str(self.directory))


def all_layouts(project: Project) -> list[Layout]:
    problems, layouts = Problems(), []
    for name in project.scenario_ids():
        with problems.gathering():
            layouts.append(load_layout(project, name))
    problems.refuse_if_any()
    return layouts


def load_layout(project: Project, scenario_id: str, *, to_run: bool = False) -> Layout:
    """Only to run it must the variables that its settings use be set."""
    directory = project.scenarios / scenario_id
    if "/" in scenario_id or scenario_id[:1] in ("", "_", ".") or not directory.is_dir():
        remedy = suggestion(scenario_id, project.scenario_ids())
        raise Refused.at(project.scenarios, f"has no scenario '{scenario_id}'; {remedy}")
    if not ID_PATTERN.fullmatch(scenario_id):
        remedy = "use lower-case letters, digits and hyphens, or start it with _ if it is not a scenario"
        raise Refused.at(directory, f"'{scenario_id}' is not a scenario id; {remedy}")
    variables = project.variables(to_run=to_run).adding({"REPO_ROOT": str(project.root), "SCENARIO_ID": scenario_id})
    layout = _merged(scenario_id, _layers(directory, variables, ()), variables)
    try:
        env = project.settings.env | layout.settings.env
        compose = find_compose_files(project, layout.layers, layout.files, layout.settings.compose, env)
    except Invalid as invalid:
        raise Refused(layout.problem(str(invalid), *invalid.path)) from None
    layout = dataclasses.replace(layout, compose=compose)
    if complaint := extensions.unknown("families", layout.family):
        raise Refused(layout.problem(complaint, "family"))
    return layout


class _Layer(NamedTuple):
    directory: Path
    files: dict[str, Path]
    file: Path | None
    node: Node | None

    @classmethod
    def at(cls, directory: Path) -> "_Layer":
        files = {name: directory / name for name in os.listdir(directory)}
        for stem in ("scenario", "workload", "environment"):
            if f"{stem}.yaml" in files and f"{stem}.yml" in files:
                raise Refused.at(directory / f"{stem}.yml", f"{stem}.yaml is here too; keep one")
        file = files.get("scenario.yaml") or files.get("scenario.yml")
        return cls(directory, files, file, single_node(file) if file else None)

    def given_keys(self) -> list[str]:
        return keys_of(self.node) if self.node else []

    def problem(self, message: str, *path: str | int) -> Problem:
        return Problem(message, str(self.file), line_of(self.node, *path) if self.node else None)

    def setting(self, key: str, variables: Variables) -> Any:
        return self.settings(lambda other: other == key, variables).get(key) if key in self.given_keys() else None

    def settings(self, wanted: Callable[[str], bool], variables: Variables) -> dict[str, Any]:
        if not (self.file and self.node):
            return {}
        read = from_node(with_keys(self.node, wanted), self.file, ScenarioSettings, variables).value
        return {key: getattr(read, key) for key in self.given_keys() if wanted(key) and key != "$schema"}


def _layers(directory: Path, variables: Variables, heirs: tuple[Path, ...]) -> list[_Layer]:
    layer = _Layer.at(directory)
    if (extends := layer.setting("extends", variables)) is None:
        return [layer]
    base = Path(os.path.normpath(directory / extends))
    if not base.is_dir():
        raise Refused(layer.problem(f"extends {base}, which is not a directory", "extends"))
    if any(heir.resolve().is_relative_to(base.resolve()) for heir in (*heirs, directory)):
        raise Refused(layer.problem("extends leads back to this scenario; break the circle", "extends"))
    return [*_layers(base, variables, (*heirs, directory)), layer]


def _merged(scenario_id: str, layers: list[_Layer], variables: Variables) -> Layout:
    """`env` comes first, since the other settings may use it, inherited ones too."""
    env: dict[str, str] = {}
    for layer in layers:
        env |= layer.setting("env", variables.adding(env)) or {}
    settings, files = ScenarioSettings(env=env), dict[str, Path]()
    for layer in layers:
        own = layer.settings(lambda key: key not in ("env", *HOOKS), variables.adding(env))
        own["secrets"] = tuple(dict.fromkeys((*own.get("secrets", ()), *settings.secrets)))
        settings = replace(settings, **own)
        files |= layer.files
    return Layout(scenario_id, tuple(layer.directory for layer in layers), files, settings)
