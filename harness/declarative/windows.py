"""The waits of Tests for their calls, and the windows that tell anonymous calls apart."""

import asyncio
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct

from harness.declarative.trial import Trial
from harness.model.resources import ExpectedCall, Step, Test
from harness.model.scenario import Settle
from harness.model.template import is_template
from harness.protocols.calls import Call, CallLog

_WHOLE_VALUE = re.compile(r"\{\{\s*(\w+)\s*(?:\|\s*(?:upper|lower|urlencode|tojson)\s*)*\}\}")
# A call that comes inside a window starts it again. A heartbeat would do that for ever.
_MOST_WINDOWS = 4
_LONGEST_SLEEP = 0.1


def is_named(entry: ExpectedCall, step: Step) -> bool:
    """Whether only a call that carries the Test's own value can match it. A case or a `with` may hand that on."""
    names = {"unique"}
    for scope in step.scopes:
        carriers = {name for name, value in scope.values.items() if isinstance(value, str) and _requires(names, value)}
        names = names - scope.values.keys() | carriers
    return _requires(names, entry.part)


def _requires(names: set[str], part: Any) -> bool:
    each = partial(_requires, names)
    if isinstance(part, Struct):
        return any(each(getattr(part, name)) for name in part.__struct_fields__)
    if isinstance(part, dict):
        choices = part.get("$in")
        others = (item for key, item in part.items() if key not in ("$not", "$in") and not _is_choice(key, item))
        return any(map(each, others)) or (isinstance(choices, list) and all(map(each, choices)))
    if isinstance(part, list | tuple):
        return any(map(each, part))
    return is_template(part) and "{%" not in part and not names.isdisjoint(_WHOLE_VALUE.findall(part))


def _is_choice(key: str, item: Any) -> bool:
    return key == "$regex" and bool(re.search(r"\||\)[?*]|\(\?<?!", _WHOLE_VALUE.sub("", item)))


def needs_windows(test: Test) -> bool:
    return any(
        step.expect.no_other_calls or not all(is_named(entry, step) for entry in step.expect.calls)
        for step in test.spec.steps
    )


class Windows:
    """`spent` is the time in windows that named calls would have saved."""

    def __init__(self, log: CallLog, rule: Settle, *, parallel: bool) -> None:
        self.log = log
        self.rule = rule
        self.parallel = parallel
        self.spent = 0.0
        self.last_response_at: float | None = None
        self.on_wait: Callable[[Trial, str], None] = lambda *_: None

    @property
    def length(self) -> float:
        return self.rule.window(self.log.slowest_named)

    def is_red(self, trial: Trial) -> bool:
        return bool(
            trial.deviations
            or trial.error
            or self.log.failures
            or any(call.miss for call in self.log.by_test[trial.id])
        )

    def anonymous_since(self, began: float) -> Call | None:
        """One that no Test could be given, since several ran at once."""
        last = self.log.outside_tests[-1] if self.parallel and self.log.outside_tests else None
        return last if last and last.at >= began else None

    async def await_expected(self, trial: Trial) -> None:
        """A Test that is red already waits only for a window."""
        began, has_said = time.monotonic(), False
        while trial.open_calls:
            looked = time.monotonic()
            if trial.open_calls.complete(self.log.by_test[trial.id]):
                return
            hopeless = self.is_red(trial) or (needs_windows(trial.test) and self.anonymous_since(trial.started_at or 0))
            if looked - began >= (self.length if hopeless else self.rule.deadline):
                trial.waited_out = not hopeless
                return
            if looked - began > _LONGEST_SLEEP and not has_said:
                self.on_wait(trial, "waiting for its calls")
                has_said = True
            # Under a flood of calls, looking takes at most half of the time.
            cost = time.monotonic() - looked
            await (asyncio.sleep(cost) if cost > 0.002 else self.log.await_news(_LONGEST_SLEEP))

    async def watch(self, since: float, disturbs: Callable[[Call], bool]) -> None:
        """Until a window has passed since that time, and since the last call that disturbs it."""
        calls, began, latest = self.log.calls, time.time(), since
        looked_at = next((at + 1 for at in reversed(range(len(calls))) if calls[at].at < since), 0)
        while True:
            # A call's body may still be on its way, so the newest is looked at again.
            latest = max([latest, *(call.at for call in calls[looked_at:] if disturbs(call))])
            looked_at = max(looked_at, len(calls) - 1)
            if (left := min(latest + self.length, began + _MOST_WINDOWS * self.length) - time.time()) <= 0:
                return
            await asyncio.sleep(min(left, _LONGEST_SLEEP))

    async def separate(self, since: float | None, disturbs: Callable[[Call], bool]) -> None:
        """Between Tests that run one at a time."""
        if since and not self.parallel:
            began = time.monotonic()
            await self.watch(since, lambda call: not call.named_by and disturbs(call))
            self.spent += time.monotonic() - began
