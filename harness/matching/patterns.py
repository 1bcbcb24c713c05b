"""Users' regular expressions. One that backtracks for ever holds the interpreter, so only a signal can end it."""

import re
import signal
import threading
from functools import cache

from harness.model.base import Invalid
from harness.model.errors import RunError

_SECONDS, _CHARACTERS_A_SECOND = 2, 5_000_000


class _Overdue(Exception):
    pass


def _give_up(*_: object) -> None:
    raise _Overdue


@cache
def _take_the_timer() -> None:
    signal.signal(signal.SIGVTALRM, _give_up)


def check_regex(pattern: str, *path: str | int) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise Invalid(f"'{pattern}' is not a regular expression: {error}", *path) from None


def search(pattern: str, text: str) -> re.Match[str] | None:
    if threading.current_thread() is not threading.main_thread():
        return re.search(pattern, text)
    _take_the_timer()
    seconds = _SECONDS + len(text) // _CHARACTERS_A_SECOND
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            return re.search(pattern, text)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _Overdue:
        remedy = "it backtracks without end, as a repetition inside a repetition can; simplify it"
        raise RunError(f"the pattern '{pattern[:300]}' was stopped at its time limit of {seconds}s: {remedy}") from None
