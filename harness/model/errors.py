"""The two foreseen ways in which the harness gives up."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike
from typing import NamedTuple


class Problem(NamedTuple):
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class Refused(Exception):
    """Invalid files or usage. Nothing was started."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    @classmethod
    def at(cls, file: PathLike[str] | str | None, message: str, line: int | None = None) -> "Refused":
        return cls(Problem(message, None if file is None else str(file), line))

    @classmethod
    def because(cls, message: str) -> "Refused":
        return cls(Problem(message))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class RunError(Exception):
    """The harness could not run or judge. `detail` is raw output that shows why."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail

    def prefixed(self, where: str) -> "RunError":
        return type(self)(f"{where}: {self}", self.detail)


class Death(RunError):
    """A service died, or cannot be used any more."""


class Unmet(RunError):
    """The system's failure, not the harness's: verify.sh said no, or rows that a workload waited for did not come."""


class StackOutdated(Refused):
    """A kept stack cannot follow a change to its files."""

    @classmethod
    def of(cls, scenario_id: str, cause: str) -> "StackOutdated":
        return cls(Problem(f"{cause}; run `harness down {scenario_id}`, and start again"))

    @property
    def cause(self) -> str:
        return str(self).partition(";")[0]


class Problems(list[Problem]):
    """Gathers refusals, so that a user sees them all at once."""

    def add(self, file: PathLike[str] | str, message: str, line: int | None = None) -> None:
        self.append(Problem(message, str(file), line))

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            self.extend(refusal.problems)

    def refuse_if_any(self) -> None:
        if self:
            raise Refused(*dict.fromkeys(self))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The remedy for a name that is not among `choices`."""
    known = sorted(choices)
    if nearest := get_close_matches(word, known, n=1):
        return f"did you mean '{nearest[0]}'?"
    if not known:
        return "there are none"
    return "choose from " + ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
