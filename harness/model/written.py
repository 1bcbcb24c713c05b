"""Tests and shared steps as they are written. The loader unfolds their cases and each `use`."""

from typing import Annotated, Any

from msgspec import Meta, field

from harness.model.base import Duration, Invalid, Model, Prose, Text, Variable, require_free_names, require_unique
from harness.model.resources import Captures, Checks, Fixture, Request


class WrittenStep(Model, frozen=True):
    """A request with what is expected of it, or the `use` of a file of steps."""

    request: Request | None = None
    expect: Checks | None = None
    name: Prose = ""
    capture: Captures = {}
    eventually: Duration | None = None
    use: Annotated[Text, Meta(extra={"verbatim": True})] | None = None
    given: dict[Variable, Any] = field(default={}, name="with")

    def __post_init__(self) -> None:
        require_free_names(self.capture, "capture")
        require_free_names(self.given, "with")
        if self.use:
            if own := [key for key in ("request", "expect", "capture", "eventually") if getattr(self, key)]:
                raise Invalid(f"a step with 'use' has no '{own[0]}' of its own; make that another step", own[0])
        elif self.given:
            raise Invalid("'with' gives values to shared steps, so it needs 'use'", "with")
        elif not (self.request and self.expect):
            raise Invalid(f"a step needs '{'expect' if self.request else 'request'}'")
        elif self.request.protocol != self.expect.protocol:
            raise Invalid(f"the request is {self.request.protocol}, so expect '{self.request.protocol}' too", "expect")


Steps = Annotated[tuple[WrittenStep, ...], Meta(min_length=1)]


class StepsSpec(Model, frozen=True):
    """`with` has the values for a `use` that does not give its own."""

    steps: Steps
    defaults: dict[Variable, Any] = field(default={}, name="with")

    def __post_init__(self) -> None:
        require_free_names(self.defaults, "with")


class WrittenTest(Model, frozen=True):
    tags: tuple[Text, ...] = ()
    request: Request | None = None
    expect: Checks | None = None
    eventually: Duration | None = None
    steps: Steps | None = None
    last: tuple[WrittenStep, ...] = field(default=(), name="finally")
    cases: Annotated[tuple[dict[Variable, Any], ...], Meta(min_length=1)] | None = None
    fixtures: dict[Text, Annotated[tuple[Fixture, ...], Meta(min_length=1)]] = {}
    skip: (
        Annotated[str, Meta(pattern=r"^(?!(?i:true|false|yes|no)$)\S", description="the reason to skip it")] | None
    ) = None
    timeout: Duration = 30.0

    def __post_init__(self) -> None:
        require_unique(self.tags, "the tag", "tags")
        if self.steps and (self.request or self.expect or self.eventually):
            raise Invalid("give either steps, or request and expect", "steps")
        if not self.steps:
            if not (self.request and self.expect):
                raise Invalid(f"'{'expect' if self.request else 'request'}' is missing")
            WrittenStep(self.request, self.expect)
        for index, case in enumerate(self.cases or ()):
            require_free_names(case, "cases", index)
        require_unique(self.case_names, "the case", "cases")

    @property
    def case_names(self) -> list[str]:
        return [str(case.get("name", number)) for number, case in enumerate(self.cases or (), 1)]
