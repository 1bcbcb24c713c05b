"""Environment, Test and TestSuite files, checked against one another."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node

from harness import extensions
from harness.load.documents import Document, from_node
from harness.load.nodes import line_of, read_nodes
from harness.load.references import check_names, check_test
from harness.load.steps import Hooks, StepLoader
from harness.load.strays import stray_tests
from harness.load.tests import tests_of
from harness.load.variables import Variables
from harness.model.errors import Problem, Problems, Refused, suggestion
from harness.model.resources import Envelope, EnvironmentSpec, Resource, TestPlan, TestSuiteSpec
from harness.model.selectors import Candidate
from harness.model.written import StepsSpec, WrittenTest

KINDS: dict[str, Any] = {
    "Environment": Envelope[EnvironmentSpec],
    "Test": Envelope[WrittenTest],
    "Steps": Envelope[StepsSpec],
    "TestSuite": Envelope[TestSuiteSpec],
}
Loaded = Document[Resource[Any]]
_SUFFIXES = (".yaml", ".yml", ".json")
_BY_LOWER_CASE = {kind.lower(): kind for kind in KINDS}


def resource_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found, seen = [], set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if name[0] not in "._" and name != "harness-results")
        found += [Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES) and name[0] != "."]
    return found


def load_resources(file: Path, loader: StepLoader) -> list[Loaded]:
    """Shared steps are checked, and run only where they are used."""
    nodes, variables = read_nodes(file), loader.variables
    if not nodes:
        raise Refused.at(file, "is empty; it needs kind and spec")
    problems = Problems()
    loaded: list[Loaded] = []
    for node in nodes:
        with problems.gathering():
            kind = _kind(node, file)
            # Only a Test can wait for what the run sets.
            own = variables.for_steps(in_scenario=variables.in_scenario and kind in ("Test", "Steps"))
            document = from_node(node, file, KINDS[kind], own)
            written, templated = document.value, document.has_templates
            problems += check_names(written, file) if templated else []
            if kind in ("Test", "Steps"):
                tests = tests_of(document, loader) if kind == "Test" else []
                loaded += [Document(test, file, node) for test in tests]
                continue
            lines = {place: line_of(node, "spec", *place) for place in _checked_later(written.spec)}
            name = written.name or file.stem
            resource = Resource(kind, name, written.spec, str(file), line_of(node), written.id, lines, templated)
            loaded.append(Document(resource, file, node))
    problems.refuse_if_any()
    return loaded


def _checked_later(spec: object) -> Iterator[tuple[str | int, ...]]:
    for index, service in enumerate(spec.services if isinstance(spec, EnvironmentSpec) else ()):
        if service.proto:
            yield "services", index, "proto"
            yield from (("services", index, "fixtures", number) for number in range(len(service.fixtures)))


def _kind(node: Node, file: Path) -> str:
    written = [value.value for key, value in node.value if key.value == "kind"] if isinstance(node, MappingNode) else []
    if not written:
        remedy = "files that are not resources go in a folder whose name starts with _"
        raise Refused.at(file, f"needs 'kind': Environment, Test, Steps or TestSuite; {remedy}", line_of(node))
    name = str(written[0])
    if name.lower() not in _BY_LOWER_CASE:
        raise Refused.at(file, f"'{name[:80]}' is not a kind; {suggestion(name, KINDS)}", line_of(node, "kind"))
    return _BY_LOWER_CASE[name.lower()]


def load_all(files: Iterable[Path], variables: Variables, hooks: Hooks | None = None) -> list[Loaded]:
    problems, loader = Problems(), StepLoader(variables, hooks)
    loaded = []
    for file in {os.path.abspath(file): file for file in files}.values():
        with problems.gathering():
            loaded += load_resources(file, loader)
    problems.refuse_if_any()
    return loaded


def of_kind(kind: str, loaded: Iterable[Loaded]) -> list[Loaded]:
    return [document for document in loaded if document.value.kind == kind]


def plan_tests(loaded: Sequence[Loaded], *, only_selected: bool = False, alone: bool = False) -> TestPlan:
    """With `only_selected`, a Test runs only if a suite chooses it. `alone` lets an Environment be elsewhere."""
    problems = Problems(_repeated_names(loaded))
    environments, tests = of_kind("Environment", loaded), of_kind("Test", loaded)
    for extra in environments[1:]:
        problems.append(extra.problem(f"is a second Environment, after {environments[0].file}; a run has one"))
    # A selector takes a Test with all of its cases.
    cases: dict[Candidate, list[str]] = {}
    for one in (test.value for test in tests):
        whole = one.name.partition("[")[0] if one.spec.case else one.name
        cases.setdefault(Candidate(whole, one.id, one.spec.tags), []).append(one.name)
    candidates, by_name = list(cases), {candidate.name: names for candidate, names in cases.items()}
    suites = []
    for suite in of_kind("TestSuite", loaded):
        names, faults = suite.value.spec.selectors.select(candidates)
        problems += [suite.problem(str(fault), "spec", "selectors", *fault.path) for fault in faults]
        suites.append((suite.value, [case for name in names for case in by_name[name]]))
    if only_selected:
        chosen = {name for _, names in suites for name in names}
        tests = [test for test in tests if test.value.name in chosen]
    environment = environments[0].value if environments else None
    for index, service in enumerate(environment.spec.services if environment else ()):
        if complaint := extensions.unknown("protocols", service.kind):
            problems.append(environments[0].problem(complaint, "spec", "services", index, "kind"))
    for test in tests:
        problems += check_test(test.value, environment, alone=alone)
    problems.refuse_if_any()
    # Cases stay in the order in which they are written.
    ordered = sorted(
        (test.value for test in tests), key=lambda test: test.name.partition("[")[0] if test.spec.case else test.name
    )
    to_run, skipped = (tuple(test for test in ordered if bool(test.spec.skip) is skip) for skip in (False, True))
    return TestPlan(environment, to_run, tuple(suites), skipped)


def _repeated_names(loaded: Sequence[Loaded]) -> Iterator[Problem]:
    first: dict[tuple[str, str], Loaded] = {}
    for document in loaded:
        kind, name = document.value.kind, document.value.name
        earlier = first.setdefault((kind, name), document)
        if earlier is not document:
            place = f"{earlier.file}:{earlier.value.line}"
            yield document.problem(f"the {kind} '{name}' is also at {place}; give each its own name", "name")


def plan_from_paths(paths: Sequence[Path], environment: Path | None, variables: Variables) -> TestPlan:
    """What `harness test PATH... --env ENVIRONMENT` runs."""
    loaded = load_all((file for path in paths for file in resource_files(path)), variables)
    found = {str(document.file) for document in loaded}
    Problems(stray for path in paths if path.is_dir() for stray in stray_tests(path, found)).refuse_if_any()
    named = set(paths)
    suites = [suite for suite in of_kind("TestSuite", loaded) if suite.file in named]
    if suites:
        loaded = [document for document in loaded if document.value.kind != "TestSuite"] + suites
        if not of_kind("Test", loaded):
            loaded += tests_beside([suite.file for suite in suites], variables)
    if environment:
        chosen = of_kind("Environment", load_resources(environment, StepLoader(variables)))
        if not chosen:
            raise Refused.at(environment, "holds no Environment")
        loaded = chosen + [document for document in loaded if document.value.kind != "Environment"]
    return plan_tests(loaded, only_selected=bool(suites))


def tests_beside(suite_files: Sequence[Path], variables: Variables) -> list[Loaded]:
    return of_kind(
        "Test", load_all((file for suite in suite_files for file in resource_files(suite.parent)), variables)
    )
