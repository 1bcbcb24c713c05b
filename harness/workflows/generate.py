"""The named, family and suite workflows, as data."""

from collections.abc import Iterable, Sequence
from typing import Any

from harness.load.layout import Layout, all_layouts
from harness.load.project import E2E, Project
from harness.load.suites import ResolvedSuite, resolve_suite, suite_files
from harness.model.errors import Problem, Problems
from harness.model.settings import Github
from harness.workflows.origin import own_requirement

Yaml = dict[str, Any]
MAX_CALLED = 50
PLAN_JOB = "plan"
_ACTIONS = {"checkout": "v7", "setup-python": "v7", "upload-artifact": "v7", "download-artifact": "v8"}
_SET_UP_AND_TIDYING_MINUTES = 15
_INSTALL = r"""# uv is faster, but reads none of pip's settings. Where one could change the result, pip installs.
harmless='break-system-packages|cert|config-file|(default-)?timeout|retries|(no-)?cache-dir'
harmless+='|disable-pip-version-check|no-input|progress-bar|root-user-action'
settings=$(python -m pip config list)
if ! grep -qvE "^$|^[^=]*\.($harmless)=" <<< "$settings"; then
  PATH="$PATH:$RUNNER_TEMP/uv/bin"
  command -v uv > /dev/null ||
    python -m pip install --quiet --disable-pip-version-check --no-compile --target "$RUNNER_TEMP/uv" uv || true
  uv pip install --quiet --no-config --no-sources --python "$(command -v python)" "$REQUIREMENT" && exit
fi
python -m pip install --quiet "$REQUIREMENT"
"""


def named_file(name: str) -> str:
    return f"e2e-{name}.yml"


def family_file(family: str) -> str:
    return f"_scenario-{family}.yml"


def job_id(scenario_id: str) -> str:
    return f"run-{scenario_id}"


def too_many(count: int) -> str:
    return f"calls {count} workflows, and GitHub allows {MAX_CALLED}; split it into suites with their own triggers"


def _without_empty(**parts: Any) -> Yaml:
    return {key.rstrip("_").replace("_", "-"): value for key, value in parts.items() if value not in (None, {}, [])}


def _expression(text: str) -> str:
    return f"${{{{ {text} }}}}"


def _from_secrets(names: Iterable[str]) -> Yaml:
    return {name: _expression(f"secrets.{name}") for name in names}


class _Generator:
    def __init__(self, project: Project, layouts: Sequence[Layout]) -> None:
        self._github: Github = project.settings.github
        self._requirement = self._github.install or own_requirement(project.root)
        self._layouts = {layout.id: layout for layout in layouts}

    def _secrets(self, *layouts: Layout) -> list[str]:
        return sorted({*self._github.secrets, *(name for layout in layouts for name in layout.settings.secrets)})

    def _passing(self, *layouts: Layout) -> Yaml:
        """GITHUB_TOKEN is there in every called workflow, and GitHub refuses one that declares it."""
        names = {name.upper(): name for name in (*self._github.setup_secrets, *self._secrets(*layouts))}
        return _from_secrets(name for upper, name in sorted(names.items()) if upper != "GITHUB_TOKEN")

    def _inputs(self) -> Yaml:
        given = self._github.inputs.items()
        return {
            name: {"description": i.description or name, "type": "string", "default": i.default} for name, i in given
        }

    def _forwarded(self) -> Yaml:
        return {name: _expression(f"inputs.{name}") for name in self._github.inputs}

    def _callable(self, inputs: Yaml, *layouts: Layout) -> Yaml:
        secrets = {name: {"required": False} for name in self._passing(*layouts)}
        return _without_empty(inputs=inputs, secrets=secrets)

    def _uses(self, action: str, settings: Yaml, name: str | None = None, when: str | None = None) -> Yaml:
        version = self._github.pins.get(f"actions/{action}", _ACTIONS[action])
        return _without_empty(name=name, if_=when, uses=f"actions/{action}@{version}", with_=settings)

    def _job(self, steps: list[Yaml], minutes: int, *, history: bool = False, **more: Any) -> Yaml:
        runs_on = self._github.runs_on
        install = {
            "name": "Install the harness",
            "env": {"REQUIREMENT": self._requirement},
            "run": _INSTALL,
        }
        checkout = {"persist-credentials": False, **self._github.checkout} | ({"fetch-depth": 0} if history else {})
        first = [
            self._uses("checkout", checkout),
            self._uses("setup-python", {"python-version": self._github.python}),
            *self._github.before_install,
            install,
        ]
        runner = runs_on if isinstance(runs_on, str) else list(runs_on)
        return _without_empty(**more, runs_on=runner, timeout_minutes=minutes, steps=first + steps)

    def _workflow(self, name: str, triggers: Yaml, jobs: Yaml, concurrency: Yaml | None = None) -> Yaml:
        permissions = {"contents": "read"} | self._github.permissions
        return _without_empty(name=name, on=triggers, permissions=permissions, concurrency=concurrency, jobs=jobs)

    def family(self, family: str) -> Yaml:
        members = [layout for layout in self._layouts.values() if layout.family == family]
        scenario, secrets = _expression("inputs.scenario_id"), _from_secrets(self._secrets(*members))
        artifact = {
            "name": f"e2e-{scenario}",
            "path": _expression(f"steps.run.outputs.results || format('{E2E}/results/{{0}}', inputs.scenario_id)"),
            "overwrite": True,
        }
        steps = [
            *self._github.setup,
            # With exec, since a cancellation signals only the step's own process.
            _without_empty(name="Run the scenario", id="run", env=secrets, run='exec harness run "$SCENARIO_ID"'),
            {"name": "Tear down", "if": "always()", "run": 'trap "harness clean" EXIT\nharness down "$SCENARIO_ID"\n'},
            self._uses("upload-artifact", artifact, "Upload the evidence", "always()"),
        ]
        inputs = {
            "scenario_id": {"description": "The scenario to run", "type": "string", "required": True}
        } | self._inputs()
        longest = max(layout.settings.timeout for layout in members)
        minutes = max(self._github.timeout_minutes, int(longest // 60) + _SET_UP_AND_TIDYING_MINUTES)
        job = self._job(steps, minutes, name=scenario, env={"SCENARIO_ID": scenario} | self._forwarded())
        return self._workflow(
            f"Scenario ({family})", {"workflow_call": self._callable(inputs, *members)}, {"scenario": job}
        )

    def named(self, layout: Layout) -> Yaml:
        triggers = {
            "workflow_call": self._callable(self._inputs(), layout),
            "workflow_dispatch": _without_empty(inputs=self._inputs()),
        }
        job = _call(family_file(layout.family), {"scenario_id": layout.id} | self._forwarded(), self._passing(layout))
        return self._workflow(f"e2e {layout.id}", triggers, {"run": job})

    def suite(self, suite: ResolvedSuite) -> Yaml:
        written, jobs = suite.document.value, {}
        env = {"SUITE": suite.name}
        if written.only_affected:
            base = {"BASE": _expression("github.event.pull_request.base.sha")}
            choose = {
                "name": "Choose the affected scenarios",
                "id": "list",
                "env": env | base,
                "run": 'harness list --suite "$SUITE" --changed-since "$BASE"',
            }
            outputs = {"scenarios": _expression("steps.list.outputs.scenarios")}
            jobs[PLAN_JOB] = self._job([choose], 10, history=True, name="plan", outputs=outputs)
        # Outside workflow_dispatch an input is empty, which would override its default.
        inputs = {
            name: _expression(f"inputs.{name} || '{i.default.replace(chr(39), chr(39) * 2)}'")
            for name, i in self._github.inputs.items()
        }
        for name, earlier in suite.after.items():
            needs = [*([PLAN_JOB] if written.only_affected else []), *map(job_id, sorted(earlier))]
            when = (
                f"contains(fromJSON(needs.{PLAN_JOB}.outputs.scenarios), '{name}')" if written.only_affected else None
            )
            call = _call(named_file(name), inputs, self._passing(self._layouts[name]))
            jobs[job_id(name)] = _without_empty(name=name, needs=needs, if_=when) | call
        steps = [
            self._uses("download-artifact", {"pattern": "e2e-*", "path": "e2e-artifacts"}, "Download the evidence"),
            {
                "name": "Judge the suite",
                "if": "always()",
                "env": env | {"NEEDS": _expression("toJSON(needs)")},
                "run": 'harness report e2e-artifacts --suite "$SUITE" --needs "$NEEDS" --output e2e-report',
            },
            self._uses(
                "upload-artifact",
                {"name": f"report-{suite.name}", "path": "e2e-report", "overwrite": True},
                "Upload the report",
                "always()",
            ),
        ]
        # A skipped job passes a required check, so the gate runs whatever happened.
        jobs["gate"] = self._job(steps, 10, name=f"{suite.name} gate", needs=list(jobs), if_="always()")
        triggers = {name: value or {} for name, value in written.triggers.items()} | {
            "workflow_dispatch": _without_empty(inputs=self._inputs())
        }
        concurrency = {
            "group": f"e2e-{suite.name}-{_expression('github.event.pull_request.number || github.run_id')}",
            "cancel-in-progress": True,
        }
        return self._workflow(f"e2e {suite.name}", triggers, jobs, concurrency)


def _call(file: str, inputs: Yaml, secrets: Yaml) -> Yaml:
    return _without_empty(uses=f"./.github/workflows/{file}", with_=inputs, secrets=secrets)


def generate(project: Project) -> dict[str, Yaml]:
    """By file name."""
    layouts, problems = all_layouts(project), Problems()
    generator, families = _Generator(project, layouts), {layout.id: layout.family for layout in layouts}
    files = {family_file(family): generator.family(family) for family in sorted(set(families.values()))}
    files |= {named_file(layout.id): generator.named(layout) for layout in layouts}
    for name, file in suite_files(project).items():
        with problems.gathering():
            suite = resolve_suite(project, name, layouts)
            called = len(suite.after) + len({families[scenario] for scenario in suite.after})
            if name in families:
                problems.append(
                    Problem(
                        f"a scenario has this name too, and both would be {named_file(name)}; rename one", str(file), 1
                    )
                )
            elif called > MAX_CALLED:
                problems.append(suite.document.problem(f"this suite {too_many(called)}", "selectors"))
            files[named_file(name)] = generator.suite(suite)
    problems.refuse_if_any()
    return files
