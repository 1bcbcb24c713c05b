"""A workflow file as the validator needs it, whoever wrote it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from harness.load.documents import Document, load_plain
from harness.model.errors import Problem, Refused
from harness.model.settings import secrets_named

_BY_HAND = ("workflow_call", "workflow_dispatch")


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class WorkflowCall(NamedTuple):
    """A job that uses a workflow of this repository. `target` is its path under .github/workflows."""

    job: str
    target: str
    body: dict[str, Any]

    @property
    def switched_off(self) -> bool:
        return str(self.body.get("if")).strip("${} ").lower() == "false"


@dataclass(frozen=True)
class Workflow:
    document: Document[Any]

    @classmethod
    def read(cls, file: Path) -> "Workflow":
        workflow = cls(load_plain(file))
        if not workflow.triggers or not workflow.jobs:
            raise Refused(workflow.problem(f"is not a workflow: it needs '{'jobs' if workflow.triggers else 'on'}'"))
        return workflow

    def problem(self, message: str, *path: str | int) -> Problem:
        return self.document.problem(message, *path)

    @cached_property
    def triggers(self) -> dict[str, Any]:
        written = mapping(self.document.value).get("on") or {}
        return (
            written
            if isinstance(written, dict)
            else dict.fromkeys(map(str, written if isinstance(written, list) else [written]))
        )

    @property
    def is_automatic(self) -> bool:
        return any(trigger not in _BY_HAND for trigger in self.triggers)

    @cached_property
    def jobs(self) -> dict[str, dict[str, Any]]:
        return {name: mapping(job) for name, job in mapping(mapping(self.document.value).get("jobs")).items()}

    @cached_property
    def calls(self) -> list[WorkflowCall]:
        local = ((name, job) for name, job in self.jobs.items() if str(job.get("uses")).startswith(("./", "$/")))
        return [WorkflowCall(name, job["uses"][2:].removeprefix(".github/workflows/"), job) for name, job in local]

    def accepted(self, section: str) -> dict[str, Any]:
        """Its `inputs` or `secrets` as a called workflow."""
        return mapping(mapping(self.triggers.get("workflow_call")).get(section))

    @cached_property
    def secrets_from_caller(self) -> set[str]:
        """Those that it uses. A job with an `environment` may have them from there instead."""
        jobs = [job for job in self.jobs.values() if "environment" not in job]
        return set(secrets_named([mapping(self.document.value).get("env"), jobs])) - {"GITHUB_TOKEN"}
