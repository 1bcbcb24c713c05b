"""A written Test as the Tests that run: one for each of its cases, with the scenario's steps around it."""

from collections.abc import Iterator

from msgspec.structs import replace

from harness.load.documents import Document
from harness.load.nodes import line_of
from harness.load.references import undefined_in_test
from harness.load.steps import Place, StepLoader
from harness.model.errors import Problem, Problems
from harness.model.resources import Envelope, Resource, Scope, Step, Test, TestSpec
from harness.model.written import WrittenStep, WrittenTest


def calls_in_cleanup(steps: tuple[Step, ...]) -> Iterator[Problem]:
    for step in (step for step in steps if step.expect.concerns_calls):
        message = "a step that tidies up cannot expect calls; check them in one of the Test's own steps"
        yield Problem(message, step.origin.file, step.origin.line)


def _in_case(steps: tuple[Step, ...], case: Scope | None) -> tuple[Step, ...]:
    return tuple(replace(step, scopes=(case, *step.scopes)) for step in steps) if case else steps


def tests_of(document: Document[Envelope[WrittenTest]], loader: StepLoader) -> list[Test]:
    envelope, written, hooks, file = document.value, document.value.spec, loader.hooks, str(document.file)
    if written.steps:
        steps = loader.unfolded(document, ("spec", "steps"), written.steps)
    else:
        steps = (
            loader.step(
                document, ("spec",), WrittenStep(written.request, written.expect, eventually=written.eventually)
            ),
        )
    last = loader.unfolded(document, ("spec", "finally"), written.last) if written.last else ()
    lines: dict[Place, int] = {
        ("fixtures", name): line_of(document.node, "spec", "fixtures", name) for name in written.fixtures
    }
    name, tests, problems = envelope.name or document.file.stem, [], Problems(calls_in_cleanup(last))
    for case_name, values in zip(written.case_names, written.cases, strict=True) if written.cases else [("", None)]:
        case = None if values is None else Scope(values, file)
        own, cleanup = hooks.before_each + _in_case(steps, case), _in_case(last, case) + hooks.after_each
        spec = TestSpec(own, cleanup, written.tags, written.timeout, written.fixtures, case, written.skip, written)
        templated = document.has_templates or any(step.has_templates for step in (*own, *cleanup))
        whole_name = f"{name}[{case_name}]" if case else name
        test = Resource("Test", whole_name, spec, file, line_of(document.node), envelope.id, lines, templated)
        problems += undefined_in_test(test, hooks.known) if templated else ()
        tests.append(test)
    problems.refuse_if_any()
    return tests
