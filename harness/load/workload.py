"""What can be known of a workload before it runs."""

from collections.abc import Collection, Iterator

from harness.load.documents import Document
from harness.load.layout import Layout
from harness.model.base import Invalid
from harness.model.errors import Problem
from harness.model.oracle import OracleConfig
from harness.model.workload import Workload
from harness.templates.filling import undefined_names
from harness.templates.language import STEP_NAMES


def check_names(document: Document[Workload], captured: Collection[str]) -> Iterator[Problem]:
    known = (*STEP_NAMES, *captured)
    yield from undefined_names(document.value, known, document.file) if document.has_templates else ()
    for place, step in document.value.walk():
        try:
            step.check_names(known)
        except Invalid as fault:
            yield document.problem(str(fault), *place, step.key, *fault.path)


def check_workload(
    document: Document[Workload], layout: Layout, oracle: OracleConfig | None, captured: Collection[str]
) -> Iterator[Problem]:
    """`captured` are the names that `before_all` captures."""
    yield from check_names(document, captured)
    for place, step in document.value.walk():
        try:
            step.check(layout, oracle)
            if (services := step.services()) and not layout.has_services:
                raise Invalid(f"'{services[0]}' must be a Compose service, and this scenario has no Compose file")
        except Invalid as fault:
            yield document.problem(str(fault), *place, step.key, *fault.path)
