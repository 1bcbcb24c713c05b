"""suites/*.yaml, resolved to the scenarios that each one runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from harness.load.documents import Document, load
from harness.load.layout import Layout
from harness.load.project import Project
from harness.model.errors import Problems, Refused, suggestion
from harness.model.scenario import ID_PATTERN
from harness.model.selectors import Candidate
from harness.model.settings import Suite


@dataclass(frozen=True)
class ResolvedSuite:
    """`after` has every scenario of the suite, in order, with those that it must follow."""

    name: str
    document: Document[Suite]
    after: dict[str, set[str]]


def suite_files(project: Project) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in sorted((project.e2e / "suites").glob("*.y*ml")):
        if files.setdefault(file.stem, file) != file:
            raise Refused.at(file, f"{files[file.stem].name} is here too; keep one")
    return files


def resolve_suite(project: Project, name: str, layouts: Sequence[Layout], via: tuple[str, ...] = ()) -> ResolvedSuite:
    files = suite_files(project)
    if name not in files:
        raise Refused.at(project.e2e / "suites", f"has no suite '{name}'; {suggestion(name, files)}")
    if not ID_PATTERN.fullmatch(name):
        raise Refused.at(files[name], "name a suite with lower-case letters, digits and hyphens")
    document = load(files[name], Suite, project.variables(to_run=False))
    suite, problems = document.value, Problems()
    after: dict[str, set[str]] = {}
    checks_out = any("checkout" in str(step.get("uses")) for step in project.settings.github.setup)
    if "pull_request_target" in suite.triggers and (suite.only_affected or not checks_out):
        message = (
            "on pull_request_target the base branch is checked out, so no change would be tested; use pull_request"
        )
        problems.append(document.problem(message, "triggers", "pull_request_target"))
    if suite.selectors:
        ids, faults = suite.selectors.select([Candidate(one.id, one.id, one.settings.tags) for one in layouts])
        after = {scenario: set() for scenario in ids}
        problems += [document.problem(str(fault), "selectors", *fault.path) for fault in faults]
    for index, other in enumerate(suite.include):
        if other in (*via, name):
            problems.append(
                document.problem(f"including '{other}' leads back here; break the circle", "include", index)
            )
        elif other not in files:
            problems.append(
                document.problem(f"there is no suite '{other}'; {suggestion(other, files)}", "include", index)
            )
        else:
            with problems.gathering():
                for scenario, earlier in resolve_suite(project, other, layouts, (*via, name)).after.items():
                    after.setdefault(scenario, set()).update(earlier)
    problems.refuse_if_any()
    for later, earlier_ones in suite.after.items():
        for scenario in (later, *earlier_ones):
            if scenario not in after:
                message = f"'{scenario}' is not in this suite; {suggestion(scenario, after)}"
                problems.append(document.problem(message, "after", later))
        after.get(later, set()).update(earlier_ones)
    problems.refuse_if_any()
    try:
        TopologicalSorter(after).prepare()
    except CycleError as cycle:
        raise Refused(document.problem(f"{' -> '.join(cycle.args[1])} wait for one another", "after")) from None
    return ResolvedSuite(name, document, dict(sorted(after.items())))
