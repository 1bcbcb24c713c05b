"""A whole scenario, loaded and checked before anything starts."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness import extensions
from harness.evidence.parser import Origin, make_parser
from harness.load.documents import Document, load
from harness.load.hooks import load_hooks
from harness.load.layout import Layout
from harness.load.mounts import missing_mounts
from harness.load.project import Project
from harness.load.references import check_test
from harness.load.resources import Loaded, load_all, of_kind, plan_tests, resource_files
from harness.load.steps import Hooks
from harness.load.strays import stray_files
from harness.load.variables import Variables
from harness.load.workload import check_workload
from harness.model.errors import Problem, Problems, Refused
from harness.model.oracle import OracleConfig
from harness.model.resources import TestPlan
from harness.model.workload import Workload

if TYPE_CHECKING:
    from harness.openapi.model import Api


@dataclass(frozen=True)
class Scenario:
    """`workload_tests` gives the names of the Tests at each path of a `test` step."""

    layout: Layout
    oracle: OracleConfig | None
    workload: Workload | None
    tests: TestPlan
    workload_tests: dict[str, list[str]]
    secret_values: tuple[str, ...]
    env: dict[str, str]
    # If only some Tests are to run, how many of how many.
    part: str | None = None
    openapi: "dict[str, Api]" = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.layout.id


def secret_values(project: Project, layout: Layout) -> tuple[str, ...]:
    variables = Variables.of_caller().adding(project.settings.env).adding(layout.settings.env).values
    return tuple(filter(None, map(variables.get, (*layout.settings.secrets, *project.settings.github.secrets))))


def load_scenario(project: Project, layout: Layout, *, to_run: bool = True) -> Scenario:
    """Only to run it must its variables and secrets be set."""
    names = {"REPO_ROOT": str(project.root), "SCENARIO_ID": layout.id, "SCENARIO_FAMILY": layout.family}
    env = project.settings.env | layout.settings.env | names
    variables = project.variables(to_run=to_run).adding(env)
    in_steps = variables.for_steps(in_scenario=True)
    problems = Problems([*_check_settings(layout), *_check_scripts(layout)])
    oracle, workload, tests = None, None, None
    by_step: dict[str, list[Loaded]] = {}
    with problems.gathering():
        oracle = load(file, OracleConfig, variables).value if (file := layout.files.get("oracle.json")) else None
    try:
        before_all, hooks = load_hooks(layout, in_steps)
    except Refused as refusal:
        # All else may use what they capture.
        raise Refused(*problems, *refusal.problems) from None
    with problems.gathering():
        if file := layout.yaml("workload"):
            workload = load(file, Workload, in_steps)
            problems += check_workload(workload, layout, oracle, hooks.known)
            by_step = dict(_tests_of_steps(workload, layout, in_steps, hooks))
    with problems.gathering():
        plan = _plan(layout, by_step, in_steps, hooks)
        problems += check_test(before_all, plan.environment, alone=False) if before_all else ()
        tests = replace(plan, before_all=before_all)
    with problems.gathering():
        problems += missing_mounts(project, layout)
    apis: dict[str, Api] = {}
    if layout.settings.openapi and tests is not None:
        from harness.load.openapi import load_apis

        with problems.gathering():
            apis = load_apis(project, layout, tests)
    problems += _check_files(project, layout, tests, workload)
    if tests is not None and not problems:
        problems += stray_files(layout, {test.file for test in (*tests.tests, *tests.skipped)})
    for index, name in enumerate(layout.settings.secrets):
        if to_run and not variables.values.get(name):
            message = (
                f"the secret {name} is not set, so {layout.id} cannot run; export it (a fork's pull request has none)"
            )
            problems.append(layout.problem(message, "secrets", index))
    problems.refuse_if_any()
    assert tests is not None
    step_tests = {
        path: sorted(test.value.name for test in found if not test.value.spec.skip) for path, found in by_step.items()
    }
    secrets = secret_values(project, layout) if to_run else ()
    return Scenario(layout, oracle, workload.value if workload else None, tests, step_tests, secrets, env, openapi=apis)


def _merged(layout: Layout, relative: str) -> list[Path]:
    """The resource files under a path, from every layer."""
    files: dict[Path, Path] = {}
    for layer in layout.layers:
        if (layer / relative).exists():
            files |= {file.relative_to(layer): file for file in resource_files(layer / relative)}
    return list(files.values())


def _tests_of_steps(
    workload: Document[Workload], layout: Layout, variables: Variables, hooks: Hooks
) -> Iterator[tuple[str, list[Loaded]]]:
    for place, step in workload.value.walk():
        for path in step.test_paths():
            tests = of_kind("Test", load_all(_merged(layout, path), variables, hooks))
            if not tests:
                raise Refused(workload.problem(f"there is no Test at '{path}'", *place, step.key))
            yield path, tests


def _plan(layout: Layout, by_step: dict[str, list[Loaded]], variables: Variables, hooks: Hooks) -> TestPlan:
    environment = layout.yaml("environment")
    files = ([environment] if environment else []) + (_merged(layout, "tests") if "tests" in layout.files else [])
    loaded = load_all(files, variables, hooks) + [test for tests in by_step.values() for test in tests]
    plan = plan_tests(list({(os.path.abspath(d.file), d.value.line, d.value.name): d for d in loaded}.values()))
    if environment and not plan.environment:
        raise Refused.at(environment, "holds no Environment")
    return plan


def _check_settings(layout: Layout) -> Iterator[Problem]:
    for index, sink in enumerate(layout.sinks):
        if complaint := extensions.unknown("sinks", sink.protocol):
            yield layout.problem(complaint, "sinks", index, "protocol")
    if source := layout.settings.source:
        try:
            make_parser(source.parser, Origin(layout.id, "", source.pattern))
        except Refused as refusal:
            yield layout.problem(str(refusal), "source", "parser")
        if "oracle.json" not in layout.files:
            yield layout.problem("source evidence is judged by the oracle; add oracle.json", "source")


def _check_scripts(layout: Layout) -> Iterator[Problem]:
    for script in layout.scripts:
        try:
            content = script.read_bytes()
        except OSError as error:
            yield Problem(f"cannot be read: {error.strerror}", str(script))
            continue
        first_line = content.partition(b"\n")[0]
        if content.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
            yield Problem(
                "starts with a byte order mark, which a shell takes for a command; save it as plain UTF-8",
                str(script),
                1,
            )
        elif b"\r" in first_line:
            remedy = "save it with LF, and add `*.sh text eol=lf` to .gitattributes"
            yield Problem(
                f"has CRLF or CR line endings, which a shell takes for part of each command; {remedy}", str(script), 1
            )
        elif script.name == "verify.sh" and not any(line.strip()[:1] not in b"#" for line in content.splitlines()):
            yield Problem(
                "has no commands, so it would pass without checking anything; write some, or remove it", str(script), 1
            )


def _check_files(
    project: Project, layout: Layout, tests: TestPlan | None, workload: Document[Workload] | None
) -> Iterator[Problem]:
    def lacks(message: str) -> Problem:
        return Problem(message, str(layout.directory))

    if layout.family == "compose" and not layout.compose_files and not layout.script("up"):
        yield lacks("a compose scenario needs compose.yaml")
    if layout.family == "kind" and "manifests" not in layout.files and not layout.script("up"):
        yield lacks("a kind scenario needs manifests/")
    for name in project.settings.required_files.get(layout.family, ()):
        if not any((layer / name).exists() for layer in layout.layers):
            yield lacks(f"needs {name}, which harness.yaml requires of every {layout.family} scenario")
    for step in tests.steps if tests and not layout.has_services else ():
        if step.request.exec:
            yield Problem("an exec request needs a stack; add compose.yaml", step.origin.file, step.origin.line)
    if (
        tests
        and tests.skipped
        and not tests.tests
        and "oracle.json" not in layout.files
        and not layout.script("verify")
    ):
        yield lacks("has nothing to verify, since every Test is skipped; remove a `skip`")
        return
    if tests is None or tests.tests:
        return
    if "oracle.json" not in layout.files and not layout.script("verify"):
        yield lacks("has nothing to verify; add oracle.json, a Test in tests/, or verify.sh")
    if not layout.script("run_workload") and not workload and not layout.yaml("workload"):
        yield lacks("run_workload has no script and no default; add run_workload.sh, workload.yaml or a Test in tests/")
