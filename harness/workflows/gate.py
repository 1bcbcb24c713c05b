"""A suite's verdict, from its results and from how its jobs ended."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.load.layout import all_layouts
from harness.load.project import Project
from harness.load.suites import resolve_suite
from harness.model.errors import Refused
from harness.model.result import Result, Trouble
from harness.model.verdict import conclude
from harness.report.merge import Report, absent, gather, merge
from harness.workflows.generate import PLAN_JOB, job_id


class _Job(msgspec.Struct):
    """Where GitHub sends an empty value, act sends null."""

    result: str | None
    outputs: dict[str, str | None] | None = None

    @property
    def ended(self) -> str:
        return self.result or "no result"


def suite_report(
    directories: Sequence[Path], expected: Sequence[str], suite: str | None, needs: str | None, repo_root: str | None
) -> Report:
    if not suite:
        return merge("report", gather(directories, expected or None))
    project = Project.find(repo_root)
    members = list(resolve_suite(project, suite, all_layouts(project)).after)
    if needs is None:
        return merge(suite, gather(directories, [*members, *expected]))
    try:
        jobs = msgspec.json.decode(needs, type=dict[str, _Job])
        plan, chosen = jobs.get(PLAN_JOB), members
        if plan and plan.result == "success":
            chosen = msgspec.json.decode((plan.outputs or {}).get("scenarios") or "", type=list[str])
    except msgspec.DecodeError as error:
        raise Refused.because(f"--needs must be the `needs` context of the gate job, as JSON: {error}") from None
    results = gather(directories, expected)
    for name in chosen:
        ended = jobs[job_id(name)].ended if job_id(name) in jobs else "no job; run `harness workflows`"
        if not any(result.scenario == name for result in results):
            results.append(absent(name, f"left no result (its job: {ended})"))
        elif ended != "success":
            results = [
                _spoiled(result, ended) if result.scenario == name and result.passed else result for result in results
            ]
    if plan and plan.result != "success":
        results.append(absent(PLAN_JOB, f"the job that chooses the scenarios ended as {plan.ended}"))
    return merge(suite, results, [name for name in members if name not in chosen])


def _spoiled(result: Result, ended: str) -> Result:
    """The artifact may be from an earlier attempt, or a later step may have failed."""
    return conclude(replace(result, troubles=[Trouble(f"its result is green, but its job is not: {ended}")]))
