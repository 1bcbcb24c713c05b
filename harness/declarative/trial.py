"""A Test while it runs."""

import os
from dataclasses import dataclass, field
from typing import Any

from harness.declarative.calls import CallExpectations
from harness.model.resources import Step, Test
from harness.model.result import Deviation, StepRecord


@dataclass
class Trial:
    """`open_calls` are those of the last step. They are judged when the run ends, so that a late call counts.

    `by_timing`: only a window told its calls from those of another step or Test. `step` is the last that began.
    """

    test: Test
    id: str = field(default_factory=lambda: os.urandom(16).hex())
    started_at: float | None = None
    finished_at: float | None = None
    steps: list[StepRecord] = field(default_factory=list)
    deviations: list[Deviation] = field(default_factory=list)
    error: str | None = None
    waited_out: bool = False
    by_timing: bool = False
    open_calls: CallExpectations | None = None
    step: Step | None = None
    captured: dict[str, Any] = field(default_factory=dict)
    seconds_waited: float = 0.0
