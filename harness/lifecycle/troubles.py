"""Whatever ends a phase, as a part of the result."""

import signal
import traceback

from harness.model.errors import Refused, RunError, Unmet
from harness.model.result import Trouble


class Interrupted(Exception):
    def __init__(self, number: int) -> None:
        self.number = number


def trouble_from(error: BaseException, phase: str | None) -> Trouble:
    if isinstance(error, Interrupted):
        message = f"interrupted by {signal.Signals(error.number).name}" + (f" during {phase}" if phase else "")
        return Trouble(message, phase, signal=error.number)
    if isinstance(error, RunError):
        return Trouble(str(error), phase, error.detail, "failed" if isinstance(error, Unmet) else "error")
    if isinstance(error, Refused):
        return Trouble(str(error), phase)
    if isinstance(error, OSError):
        return Trouble(": ".join(str(part) for part in (error.filename, error.strerror or error) if part), phase)
    return Trouble(f"the harness itself failed: {error!r}", phase, "".join(traceback.format_exception(error))[-4000:])
