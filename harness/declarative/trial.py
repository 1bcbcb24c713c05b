"""A Test while it runs."""

import os
from dataclasses import dataclass, field

from harness.declarative.calls import CallExpectations
from harness.model.resources import Step, Test
from harness.model.result import Deviation
from harness.protocols.journal import Observed


@dataclass
class Exchange:
    """A step as it was evaluated, with what came back."""

    step: Step
    response: Observed | None = None
    attempts: int = 0


@dataclass
class Trial:
    """`open_calls` are those of the last step. They are judged when the run ends, so that a late call counts."""

    test: Test
    id: str = field(default_factory=lambda: os.urandom(16).hex())
    started_at: float | None = None
    finished_at: float | None = None
    exchanges: list[Exchange] = field(default_factory=list)
    deviations: list[Deviation] = field(default_factory=list)
    error: str | None = None
    waited_out: bool = False
    open_calls: CallExpectations | None = None
