"""Follows scenario to named workflow to family workflow, and back up to an automatic trigger."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from harness.load.layout import Layout
from harness.load.project import Project
from harness.load.suites import ResolvedSuite
from harness.model.errors import Problem, Problems
from harness.workflows.generate import MAX_CALLED, family_file, named_file, too_many
from harness.workflows.reading import Workflow, WorkflowCall, mapping

_OURS = ("e2e-", "_scenario-")
_CALLER_KEYS = ("name", "uses", "with", "secrets", "strategy", "needs", "if", "concurrency", "permissions")
_RUNS_A_SCENARIO = re.compile(r"run-scenario\.sh|harness +run|\bmake\b|\bjust\b|pytest")
_REGENERATE = "run `harness workflows`"


class Wiring:
    def __init__(self, project: Project) -> None:
        self._directory = project.workflows
        self._setup_secrets = project.settings.github.setup_secrets
        self._files = {
            str(f.relative_to(self._directory)): f for f in sorted(self._directory.rglob("*.y*ml")) if f.is_file()
        }
        self._workflows: dict[str, Workflow] = {}
        self._unreadable: dict[str, Problems] = {}
        for name, file in self._files.items():
            with self._unreadable.setdefault(name, Problems()).gathering():
                self._workflows[name] = Workflow.read(file)

    def _actual(self, name: str) -> str:
        other = name.removesuffix(".yml") + ".yaml"
        return other if name not in self._files and other in self._files else name

    def _reach(self, start: Sequence[str]) -> set[str]:
        reached, pending = set(start), list(start)
        while pending:
            workflow = self._workflows.get(pending.pop())
            new = {call.target for call in workflow.calls if not call.switched_off} - reached if workflow else set()
            reached |= new
            pending += new
        return reached

    def problems(
        self,
        layouts: Sequence[Layout],
        known_ids: Sequence[str],
        suites: Mapping[str, ResolvedSuite | None],
        *,
        whole: bool,
    ) -> Iterator[Problem]:
        """Without `whole`, only of the files that these scenarios pass through."""
        own = self._reach([self._actual(named_file(layout.id)) for layout in layouts])
        ours = self._reach([name for name in self._files if Path(name).name.startswith(_OURS)])
        ours |= {
            name for name, workflow in self._workflows.items() if any(call.target in ours for call in workflow.calls)
        }
        owners = {*known_ids, *suites}
        for name in sorted((ours if whole else own) & self._files.keys()):
            yield from self._unreadable[name]
            if workflow := self._workflows.get(name):
                yield from self._of_file(name, workflow, owners)
        automatic = self._reach([name for name, w in self._workflows.items() if w.is_automatic and "/" not in name])
        for layout in layouts:
            yield from self._of_scenario(layout, automatic)
        for suite in filter(None, suites.values() if whole else ()):
            yield from self._of_suite(suite)

    def _of_file(self, name: str, workflow: Workflow, owners: set[str]) -> Iterator[Problem]:
        if "/" in name:
            yield workflow.problem("is in a subfolder, where GitHub does not look; move it to .github/workflows")
        for call in workflow.calls:
            yield from self._of_call(workflow, call)
        if name.startswith("_scenario-"):
            yield from _of_family(workflow)
        is_suite = any(call.target.startswith("e2e-") for call in workflow.calls)
        wraps = any(call.target.startswith("_scenario-") for call in workflow.calls)
        if (
            name.startswith("e2e-")
            and (owner := Path(name).stem.removeprefix("e2e-")) not in owners
            and wraps
            and not is_suite
        ):
            yield workflow.problem(f"is orphaned: there is no scenario or suite '{owner}'; delete this file")
        if is_suite and (called := len(self._reach([name])) - 1) > MAX_CALLED:
            yield workflow.problem(too_many(called), "jobs")

    def _of_call(self, caller: Workflow, call: WorkflowCall) -> Iterator[Problem]:
        def problem(message: str, *path: str) -> Problem:
            return caller.problem(f"job {call.job} {message}", "jobs", call.job, *path)

        if "matrix" in mapping(call.body.get("strategy")) and call.target.startswith(_OURS):
            yield problem("expands a matrix; call each scenario's named workflow in a job of its own", "strategy")
        for key in call.body.keys() - set(_CALLER_KEYS):
            yield problem(f"calls a workflow, so it cannot have '{key}'; move that into the called one", key)
        needs = call.body.get("needs") or []
        for other in needs if isinstance(needs, list) else [needs]:
            if str(other) not in caller.jobs:
                yield problem(f"needs '{other}', which is not a job here", "needs")
        callee = self._workflows.get(call.target)
        if "/" in call.target:
            yield problem(
                "calls a workflow in a subfolder, which GitHub cannot do; move it to .github/workflows", "uses"
            )
        elif call.target not in self._files:
            yield problem(f"calls {call.target}, which does not exist", "uses")
        elif callee and "workflow_call" not in callee.triggers:
            yield problem(f"calls {call.target}, which cannot be called; add `workflow_call` to its `on`", "uses")
        elif callee:
            for key, section in (("with", "inputs"), ("secrets", "secrets")):
                given, accepted = mapping(call.body.get(key)), callee.accepted(section)
                for name in given.keys() - accepted.keys():
                    yield problem(f"passes '{name}', which {call.target} does not declare in {section}", key, name)
                for name in accepted.keys() - given.keys() if call.body.get(key) != "inherit" else ():
                    if mapping(accepted[name]).get("required"):
                        yield problem(f"does not pass '{name}', which {call.target} requires", "uses")
            for name in self._lost_secrets(call, callee):
                yield problem(f"does not pass the secret {name}, so it is empty in {call.target}", "uses")

    def _lost_secrets(self, call: WorkflowCall, callee: Workflow) -> list[str]:
        """A declared one may be for another scenario of the family, unless every job's set-up needs it."""
        if call.body.get("secrets") == "inherit":
            return []
        passed, declared = (
            {str(name).upper() for name in names}
            for names in (mapping(call.body.get("secrets")), callee.accepted("secrets"))
        )
        return sorted(callee.secrets_from_caller - passed - (declared - self._setup_secrets))

    def _of_scenario(self, layout: Layout, automatic: set[str]) -> Iterator[Problem]:
        name, family = self._actual(named_file(layout.id)), self._actual(family_file(layout.family))
        if name not in self._files:
            yield Problem(f"{layout.id} has no workflow {name}; {_REGENERATE}", str(layout.directory))
            return
        if workflow := self._workflows.get(name):
            calls = [call for call in workflow.calls if call.target == family and not call.switched_off]
            if not calls:
                yield workflow.problem(
                    f"must call {family}, since {layout.id} is of the {layout.family} family", "jobs"
                )
            for call in calls:
                if (passed := mapping(call.body.get("with")).get("scenario_id")) is not None and str(
                    passed
                ) != layout.id:
                    yield workflow.problem(
                        f"passes the id '{passed}', and must pass '{layout.id}'",
                        "jobs",
                        call.job,
                        "with",
                        "scenario_id",
                    )
            if "workflow_call" not in workflow.triggers:
                yield workflow.problem("cannot be called by a suite; add `workflow_call` to `on`", "on")
        if name not in automatic and not layout.settings.manual:
            remedy = "add it to one in tests/e2e/suites, or give the reason as `manual` in scenario.yaml"
            yield Problem(f"no suite with an automatic trigger reaches {layout.id}; {remedy}", str(layout.directory))

    def _of_suite(self, suite: ResolvedSuite) -> Iterator[Problem]:
        name = self._actual(named_file(suite.name))
        if name not in self._files:
            yield suite.document.problem(f"has no workflow {name}; {_REGENERATE}")
        elif workflow := self._workflows.get(name):
            reached = self._reach([name])
            for scenario in suite.after:
                if self._actual(named_file(scenario)) not in reached:
                    yield workflow.problem(
                        f"does not call {named_file(scenario)}, which its suite selects; {_REGENERATE}", "jobs"
                    )


def _of_family(workflow: Workflow) -> Iterator[Problem]:
    if "scenario_id" not in workflow.accepted("inputs"):
        yield workflow.problem("needs `workflow_call` with the input scenario_id", "on")
    steps = [
        mapping(step) for job in workflow.jobs.values() if isinstance(job.get("steps"), list) for step in job["steps"]
    ]
    if not any(
        _RUNS_A_SCENARIO.search(str(step.get("run"))) or str(step.get("uses")).startswith("./") for step in steps
    ):
        yield workflow.problem("has no step that runs the scenario; add one with `harness run`", "jobs")
