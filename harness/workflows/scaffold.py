"""`harness init` and `harness new`. Neither overwrites a file of the user's."""

import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from harness.load.layout import all_layouts
from harness.load.project import E2E, Project
from harness.load.suites import resolve_suite, suite_files
from harness.model.errors import Refused
from harness.model.scenario import ID_PATTERN
from harness.workflows.adopt import moved_keys, set_aside
from harness.workflows.generate import generate
from harness.workflows.origin import own_requirement
from harness.workflows.own_stack import own_stack_files
from harness.workflows.sync import write_workflows

_TEMPLATES = Path(__file__).with_name("templates")
_STARTER = "starter"
_SMOKE = "selectors: {tags: [smoke]}\ntriggers:\n  pull_request: {}\n  push: {branches: [main]}\n"
_FIXED_PROJECT = re.compile(r"""(?:-p +|--project-name[ =]|PROJECT\w*=)["']?([a-z0-9_-]+)\$\{?SCENARIO_ID\b""")


def _write(root: Path, file: Path, text: str) -> Iterator[str]:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        if text.startswith("#!"):
            file.chmod(0o755)
        yield f"wrote {file.relative_to(root)}"


def _templates(name: str) -> dict[Path, str]:
    files = sorted(
        path for path in (_TEMPLATES / name).rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    return {path.relative_to(_TEMPLATES / name): path.read_text() for path in files}


def initialise(repo_root: str | None, *, adopt: bool) -> list[str]:
    here = Path(repo_root or ".").resolve()
    root = here if repo_root else next((path for path in (here, *here.parents) if (path / ".git").exists()), here)
    e2e = root / E2E
    done: list[str] = []
    warnings: list[str] = []
    shims = {e2e / name: text for name, text in _templates("shims").items()}
    theirs = [file for file, text in shims.items() if file.exists() and file.read_bytes() != text.encode()]
    if theirs and not adopt:
        raise Refused.at(theirs[0], "is not the harness's own; `harness init --adopt` replaces it, and keeps a copy")
    if adopt and not (e2e / "scenarios").is_dir():
        raise Refused.at(e2e / "scenarios", "does not exist, so there is nothing to adopt; run `harness init`")
    if not (e2e / "harness.yml").exists() and not (e2e / "harness.yaml").exists():
        done += _write(root, e2e / "harness.yaml", _settings(root, warnings))
    for file in theirs:
        done += set_aside(root, file)
    if adopt:
        warnings += moved_keys(root)
    for file, text in shims.items():
        done += _write(root, file, text)
    done += _write(root, e2e / ".gitignore", "/results/\n/.venv/\n/scenarios/.*/\n")
    done += _write(root, root / ".github/zizmor.yml", (_TEMPLATES / "zizmor.yml").read_text())
    (e2e / "scenarios").mkdir(exist_ok=True)
    project = Project.at(root)
    if not project.scenario_ids():
        own = own_stack_files(root)
        return done + add_scenario(project, "stack" if own else _STARTER, "custom", own) + warnings
    return [*done, *write_workflows(project), "Next: harness validate", *warnings]


def _settings(root: Path, notes: list[str]) -> str:
    try:
        requirement = own_requirement(root)
    except Refused:
        requirement = "git+https://example.com/scenario-harness@v1"
    if requirement.startswith(("file:", "git+file:")) or "example.com" in requirement:
        notes.append(f"CI cannot install from {requirement}; set github.install in harness.yaml")
    scripts = "\n".join(path.read_text(errors="replace") for path in (root / E2E).rglob("*.sh") if path.is_file())
    fixed = _FIXED_PROJECT.search(scripts)
    project = f'# The scripts name their Compose project.\nproject_name: "{fixed[1]}{{id}}"\n' if fixed else ""
    return f"{project}github:\n  # The harness, as a pip requirement.\n  install: {json.dumps(requirement)}\n"


def add_scenario(
    project: Project, scenario_id: str, family: str | None, files: dict[Path, str] | None = None
) -> list[str]:
    """With the family's example, unless `files` are given."""
    directory, prefix = project.scenarios / scenario_id, scenario_id.partition("-")[0]
    if not ID_PATTERN.fullmatch(scenario_id):
        raise Refused.because(f"'{scenario_id}' is not a scenario id; use lower-case letters, digits and hyphens")
    if directory.exists() or scenario_id in (*suite_files(project), "smoke"):
        raise Refused.at(directory, "a scenario or suite has this name already; choose another")
    generate(project)  # What is wrong already must show before anything is written.
    family = family or (prefix if prefix in ("otlp", "kind") else "compose")
    tag = _tag_of_a_suite(project)
    done: list[str] = []
    for file, text in (files or _templates(family)).items():
        filled = text.replace("SUITE_TAG", json.dumps(tag or "smoke"))
        done += _write(project.root, directory / file, filled)
    if tag is None:
        taken = {*suite_files(project), *project.scenario_ids()}
        suite = next(name for number in count(1) if (name := f"smoke-{number}".removesuffix("-1")) not in taken)
        done += _write(project.root, project.e2e / "suites" / f"{suite}.yaml", _SMOKE)
    return [*done, *write_workflows(project), f"Next: harness run {scenario_id}"]


def _tag_of_a_suite(project: Project) -> str | None:
    layouts = all_layouts(project)
    suites = [resolve_suite(project, name, layouts).document.value for name in suite_files(project)]
    tags = [tag for suite in suites if suite.triggers and suite.selectors for tag in suite.selectors.tags]
    return "smoke" if "smoke" in tags else next(iter(tags), None)
