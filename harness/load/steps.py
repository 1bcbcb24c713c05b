"""Unfolds written steps: each `use` gives way to the steps of its file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness.load.documents import Document, load
from harness.load.nodes import line_of
from harness.load.variables import Variables
from harness.model.errors import Refused
from harness.model.resources import Envelope, Origin, Scope, Step
from harness.model.written import StepsSpec, WrittenStep

MAX_STEPS = 10_000
Place = tuple[str | int, ...]


class Hooks(NamedTuple):
    """A scenario's steps around each Test. `known` are the names that its `before_all` captures."""

    before_each: tuple[Step, ...] = ()
    after_each: tuple[Step, ...] = ()
    known: frozenset[str] = frozenset()


def _origin(document: Document[Any], place: Place, written: WrittenStep) -> Origin:
    """With the lines of the parts that are checked only against an Environment."""
    assert written.expect and written.request
    parts: list[Place] = [("expect", "calls", index, "service_id") for index in range(len(written.expect.calls))]
    parts += [("expect", key) for key in ("calls_in_order", "no_other_calls") if getattr(written.expect, key)]
    parts += [("request", "grpc", "target")] if written.request.grpc else []
    lines = {part: line_of(document.node, *place, *part) for part in parts}
    return Origin(str(document.file), line_of(document.node, *place), lines)


class StepLoader:
    """Reads each file of shared steps once."""

    def __init__(self, variables: Variables, hooks: Hooks | None = None) -> None:
        self.variables = variables.for_steps(in_scenario=variables.in_scenario)
        self.hooks = hooks or Hooks()
        self._shared: dict[str, Document[Envelope[StepsSpec]]] = {}

    def step(self, document: Document[Any], place: Place, written: WrittenStep, scopes: tuple[Scope, ...] = ()) -> Step:
        assert written.request and written.expect
        origin = _origin(document, place, written)
        return Step(
            written.request,
            written.expect,
            written.capture,
            written.eventually,
            written.name,
            origin,
            scopes,
            document.has_templates,
        )

    def unfolded(self, document: Document[Any], place: Place, steps: Sequence[WrittenStep]) -> tuple[Step, ...]:
        found: list[Step] = []
        for step in self._unfold(document, place, steps, (), (os.path.abspath(document.file),)):
            found.append(step)
            if len(found) > MAX_STEPS:
                raise Refused(document.problem(f"unfolds to more than {MAX_STEPS} steps; split the Test", *place))
        return tuple(found)

    def _unfold(
        self,
        document: Document[Any],
        place: Place,
        steps: Sequence[WrittenStep],
        scopes: tuple[Scope, ...],
        users: tuple[str, ...],
    ) -> Iterator[Step]:
        for index, written in enumerate(steps):
            if not written.use:
                yield self.step(document, (*place, index), written, scopes)
                continue
            file = os.path.normpath(document.file.parent / written.use)
            if os.path.abspath(file) in users:
                raise Refused(document.problem("'use' leads back to this file; break the circle", *place, index, "use"))
            shared = self._read(file, document, (*place, index, "use"))
            defaults = {name: one for name, one in shared.value.spec.defaults.items() if name not in written.given}
            own = Scope(written.given, str(document.file)), Scope(defaults, file)
            inner = (*scopes, *(scope for scope in own if scope.values))
            yield from self._unfold(
                shared, ("spec", "steps"), shared.value.spec.steps, inner, (*users, os.path.abspath(file))
            )

    def _read(self, file: str, user: Document[Any], place: Place) -> Document[Envelope[StepsSpec]]:
        if file not in self._shared:
            if not os.path.isfile(file):
                raise Refused(user.problem(f"there is no file {file}; 'use' is relative to this file", *place))
            self._shared[file] = document = load(Path(file), Envelope[StepsSpec], self.variables)
            if document.value.kind.lower() != "steps":
                raise Refused(document.problem("a file that is used must have `kind: Steps`", "kind"))
        return self._shared[file]
