"""A user's repository: where its files are, and its settings."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from yaml import MappingNode, Mark, ScalarNode

from harness import extensions
from harness.load.documents import from_node, load, yaml_file
from harness.load.nodes import IMPLICIT
from harness.load.variables import Variables
from harness.model.errors import Problem, Problems, Refused
from harness.model.settings import Settings

E2E = Path("tests/e2e")
_ONLY_IN_THE_FILE = ("env", "required_files", "github")
_EXTENSION_POINTS = {
    "router": "routers",
    "repository": "repositories",
    "scheduler": "schedulers",
    "runner": "runners",
    "provider": "providers",
}


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    # Variables that harness.yaml uses and that are not set. Only a run needs them.
    unset: tuple[Problem, ...] = ()

    @classmethod
    def at(cls, root: Path) -> "Project":
        file = yaml_file(root.resolve() / E2E, "harness")
        try:
            return cls(root.resolve(), _settings(file))
        except Refused as refusal:
            return cls(root.resolve(), _settings(file, Variables(os.environ, complete=False)), refusal.problems)

    def variables(self, *, to_run: bool) -> Variables:
        if to_run and self.unset:
            raise Refused(*self.unset)
        return Variables.of_caller(to_run=to_run).adding(self.settings.env)

    @classmethod
    def find(cls, root: Path | str | None = None) -> "Project":
        return cls.at(cls.root_of(root))

    @classmethod
    def nearest(cls, root: Path | str | None = None) -> "Project | None":
        return cls.at(found) if (found := _nearest_root(root)) else None

    @staticmethod
    def root_of(root: Path | str | None) -> Path:
        if found := _nearest_root(root):
            return found
        where = f"in {root}" if root else "here or in a parent directory"
        raise Refused.because(f"there is no {E2E}/scenarios {where}; run `harness init`, or give --repo-root")

    @property
    def e2e(self) -> Path:
        return self.root / E2E

    @property
    def scenarios(self) -> Path:
        return self.e2e / "scenarios"

    @property
    def results(self) -> Path:
        return self.e2e / "results"

    @property
    def workflows(self) -> Path:
        return self.root / ".github/workflows"

    def scenario_ids(self) -> list[str]:
        with os.scandir(self.scenarios) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir() and entry.name[0] not in "_.")


def _nearest_root(root: Path | str | None) -> Path | None:
    candidates = [Path(root)] if root else [Path.cwd(), *Path.cwd().parents]
    return next((path.resolve() for path in candidates if (path / E2E / "scenarios").is_dir()), None)


def settings_of(project: Project | None) -> Settings:
    """Standalone commands work outside a repository too."""
    return project.settings if project else _settings(None)


def _settings(file: Path | None, variables: Variables | None = None) -> Settings:
    document = load(file, Settings, variables) if file else None
    overrides = _from_variables()
    settings = replace(document.value if document else Settings(), **overrides)
    problems = Problems()
    for key, point in _EXTENSION_POINTS.items():
        if complaint := extensions.unknown(point, getattr(settings, key)):
            in_file = document and key not in overrides
            problems.append(
                document.problem(complaint, key) if document and in_file else Problem(complaint, _variable(key))
            )
    problems.refuse_if_any()
    return settings


def _variable(key: str) -> str:
    return f"HARNESS_{key.upper()}"


def _from_variables() -> dict[str, Any]:
    overrides = {}
    nowhere = Mark("", 0, -1, 0, None, 0)
    for key in Settings.__struct_fields__:
        if key not in _ONLY_IN_THE_FILE and (text := os.environ.get(_variable(key))):
            entry = ScalarNode(IMPLICIT, key, nowhere), ScalarNode(IMPLICIT, text, nowhere)
            document = from_node(MappingNode(IMPLICIT, [entry], nowhere), Path(_variable(key)), Settings, None)
            overrides[key] = getattr(document.value, key)
    return overrides
