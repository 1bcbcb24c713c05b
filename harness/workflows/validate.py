"""Every problem of a repository, or of single files, at once."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from yaml import MappingNode

from harness.load.documents import load
from harness.load.hooks import load_hooks
from harness.load.layout import Layout, load_layout
from harness.load.nodes import read_nodes
from harness.load.project import Project, settings_of
from harness.load.resources import Loaded, load_resources, of_kind, plan_tests, resource_files, tests_beside
from harness.load.scenario import load_scenario
from harness.load.steps import Hooks, StepLoader
from harness.load.strays import stray_tests
from harness.load.suites import ResolvedSuite, resolve_suite, suite_files
from harness.load.variables import Variables
from harness.load.workload import check_names
from harness.model.errors import Problem, Problems, Refused
from harness.model.oracle import OracleConfig
from harness.model.scenario import ScenarioSettings
from harness.model.settings import Settings, Suite
from harness.model.workload import Workload
from harness.run.checks import check_protocols
from harness.workflows.wiring import Wiring

_BY_STEM: dict[str, Any] = {
    "oracle": OracleConfig,
    "scenario": ScenarioSettings,
    "harness": Settings,
    "workload": Workload,
}


def validate(
    files: Sequence[str | Path] = (), *, repo_root: str | Path | None = None, scenario_id: str | None = None
) -> list[Problem]:
    """Of the named files and folders; without any, of the repository and its workflows."""
    problems = Problems()
    if files:
        _check_files(list(map(Path, files)), problems)
    else:
        root = Project.root_of(repo_root)
        project = Project(root, Settings())
        with problems.gathering():
            project = Project.at(root)
        _check_repository(project, scenario_id, problems)
    return sorted(set(problems), key=lambda problem: (problem.file or "", problem.line or 0, problem.message))


def _check_repository(project: Project, only: str | None, problems: Problems) -> None:
    ids, layouts = project.scenario_ids(), []
    if not ids:
        problems.add(project.scenarios, "has no scenario; add one with `harness new ID`")
    for name in [only] if only else ids:
        with problems.gathering():
            layouts.append(load_layout(project, name))
    for layout in layouts:
        _check_scenario(project, layout, problems)
    suites: dict[str, ResolvedSuite | None] = {}
    with problems.gathering():
        suites = dict.fromkeys(suite_files(project))
    # One whose settings do not load has been reported, and must not make each suite that names it wrong too.
    stand_ins = [Layout(name, (), {}, ScenarioSettings()) for name in set(ids) - {layout.id for layout in layouts}]
    for name in () if only else suites:
        with problems.gathering():
            suites[name] = resolve_suite(project, name, [*layouts, *stand_ins])
    problems += Wiring(project).problems(layouts, ids, suites, whole=not only)


def _check_scenario(project: Project, layout: Layout, problems: Problems) -> None:
    for index, glob in enumerate(layout.settings.paths):
        fixed = takewhile(lambda part: not set(part) & set("*?["), glob.split("/"))
        if not project.root.joinpath(*fixed).exists():
            problems.append(layout.problem(f"nothing in the repository is at {glob}; correct it", "paths", index))
    with problems.gathering():
        scenario = load_scenario(project, layout, to_run=False)
        check_protocols(scenario.tests, project.settings)


def _check_files(paths: list[Path], problems: Problems) -> None:
    variables = Variables.of_caller(to_run=False).for_steps(in_scenario=True)
    loaded: list[Loaded] = []
    for path in paths:
        if path.is_dir() and path.resolve().parts[-4:-1] == ("tests", "e2e", "scenarios"):
            problems += validate(repo_root=path.resolve().parents[3], scenario_id=path.resolve().name)
            continue
        if not (files := resource_files(path)):
            problems.add(path, "holds no YAML or JSON file")
        for file in files:
            with problems.gathering():
                loaded += _load_one(file, variables, problems)
        problems += _in_their_scenario(files)
        problems += stray_tests(path, set(map(str, files))) if path.is_dir() else []
    with problems.gathering():
        suites = of_kind("TestSuite", loaded)
        if suites and not of_kind("Test", loaded):
            loaded += tests_beside([suite.file for suite in suites], variables)
        environments = of_kind("Environment", loaded)
        # Several are alternatives for --env, so no Test can be held to one of them.
        groups = (
            [loaded]
            if len(environments) < 2
            else [[d for d in loaded if d not in environments], *([e] for e in environments)]
        )
        for group in groups:
            plan = plan_tests(group, alone=True)
            check_protocols(plan, settings_of(Project.nearest()))


def _in_their_scenario(files: list[Path]) -> Iterator[Problem]:
    """What a run would say of them."""
    given = {str(file.resolve()): str(file) for file in files}
    folders = {folder for file in given for folder in Path(file).parents}
    for folder in (one for one in folders if one.parts[-4:-1] == ("tests", "e2e", "scenarios") and one.name[0] != "_"):
        found = Problems()
        with found.gathering():
            project = Project.at(folder.parents[3])
            _check_scenario(project, load_layout(project, folder.name), found)
        yield from (problem._replace(file=given[problem.file]) for problem in found if problem.file in given)


def _captured_before(file: Path) -> frozenset[str]:
    """The names that the steps before each Test capture, if the file is a scenario's."""
    for folder in (one for one in file.resolve().parents if one.parts[-4:-1] == ("tests", "e2e", "scenarios")):
        with suppress(Refused):
            project = Project.at(folder.parents[3])
            variables = project.variables(to_run=False).for_steps(in_scenario=True)
            hooks = load_hooks(load_layout(project, folder.name), variables)[1]
            return hooks.known.union(*(step.captured for step in hooks.before_each))
    return frozenset()


def _load_one(file: Path, variables: Variables, problems: Problems) -> list[Loaded]:
    model = Suite if file.resolve().parts[-3:-1] == ("e2e", "suites") else _BY_STEM.get(file.stem)
    if model is None or any(
        key.value == "spec" for node in read_nodes(file) if isinstance(node, MappingNode) for key, _ in node.value
    ):
        return load_resources(file, StepLoader(variables, Hooks(known=_captured_before(file))))
    if model is Workload:
        problems += check_names(load(file, Workload, variables), _captured_before(file))
    else:
        load(file, model, variables if model is ScenarioSettings else Variables.of_caller(to_run=False))
    return []
