"""What a run says of itself while it goes on."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from harness.model.result import State


class Progress(NamedTuple):
    """A phase, test or suite has reached `state`; or there is a note, such as why the run waits."""

    kind: Literal["phase", "test", "testsuite", "note"]
    name: str
    state: State = "running"
    seconds: float = 0.0
    id: str = ""


Observer = Callable[[Progress], None]
