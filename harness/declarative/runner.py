"""Runs one Test: its steps in turn, and the waits for its calls."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

from msgspec import UNSET
from msgspec.structs import replace

from harness.declarative.calls import CallExpectations
from harness.declarative.captures import captured
from harness.declarative.records import step_record
from harness.declarative.trial import Trial
from harness.declarative.verdicts import MAX_DEVIATIONS, of_calls
from harness.declarative.windows import Windows, needs_windows
from harness.matching.compare import deviation
from harness.model.base import Invalid, format_duration
from harness.model.errors import RunError
from harness.model.resources import Service, Step
from harness.model.result import Deviation
from harness.model.scenario import Settle
from harness.protocols.calls import Observed
from harness.protocols.driver import UNNOTICED_REDIRECT, Check, Driver, Undelivered
from harness.protocols.journal import Journal
from harness.system.waiting import until
from harness.templates.filling import filled
from harness.templates.language import Values, now


@dataclass(frozen=True)
class TestContext:
    """What Tests run against. `values` are the names that all of their templates know."""

    drivers: dict[str, Driver]
    services: dict[str, Service]
    journal: Journal
    rule: Settle
    windows: Windows
    values: Values


class Runner(Protocol):
    """Made with a TestContext."""

    async def run(self, trial: Trial) -> None:
        """Fills the trial in. Raises RunError if it cannot be run or judged."""


@dataclass
class _Exchange:
    step: Step
    response: Observed | None = None
    attempts: int = 0


class StepRunner:
    def __init__(self, context: TestContext) -> None:
        self._context = context

    async def run(self, trial: Trial) -> None:
        journal, windows, steps = self._context.journal, self._context.windows, trial.test.spec.all_steps
        tags, values = journal.open(trial.id), dict(self._context.values)
        if trial.test.has_templates:
            values |= {"unique": journal.new_unique(trial.id), "uuid": partial(journal.new_uuid, trial.id)}
        journal.log.running = None if windows.parallel else trial.id
        try:
            for number, step in enumerate(steps, 1):
                await self._step(trial, step, tags, values)
                if trial.deviations or number == len(steps):
                    break
                await self._close_step(trial)
                if trial.deviations:
                    break
        except RunError as error:
            trial.error = f"step {number}: {error}" if len(steps) > 1 else str(error)
        trial.finished_at = time.time()
        await windows.await_expected(trial)
        if needs_windows(trial.test):
            await windows.separate(time.time(), trial.open_calls.concern if trial.open_calls else lambda _: False)

    async def _close_step(self, trial: Trial) -> None:
        """A later step may rightly add to its calls, so they are judged now."""
        windows, expected = self._context.windows, trial.open_calls
        await windows.await_expected(trial)
        if expected and expected.can_be_exceeded and not trial.waited_out:
            await windows.watch(time.time(), lambda call: trial.id in call.tests and expected.concern(call))
            trial.by_timing = True
        if expected:
            trial.deviations += of_calls(trial, windows)
        trial.open_calls = None

    async def _step(self, trial: Trial, written: Step, tags: dict[str, str], values: dict[str, Any]) -> None:
        try:
            step: Step = filled(written, {"now": now(), **values}) if trial.test.has_templates else written
        except Invalid as fault:
            raise RunError(f"with its templates filled in, {fault}") from None
        drivers, services, exchange = self._context.drivers, self._context.services, _Exchange(step)
        outcome: list[Deviation] | Undelivered = []

        async def attempt() -> bool:
            nonlocal outcome
            try:
                outcome = await self._exchange(trial, exchange, check, tags, values)
            except Undelivered as failure:
                outcome = failure
            return outcome == []

        try:
            check = drivers[step.request.protocol].response_check(step.request.part, step.expect.part)
            call_checks = [drivers[c.protocol].call_check(services[c.service_id], c.part) for c in step.expect.calls]
            await until(attempt, step.eventually or 0)
        finally:
            trial.steps.append(step_record(step, exchange.response, exchange.attempts))
        if isinstance(outcome, Undelivered):
            raise outcome
        if outcome and step.eventually:
            tried = f"; tried {exchange.attempts} times in {format_duration(step.eventually)}"
            outcome[0] = replace(outcome[0], message=outcome[0].message + tried)
        trial.deviations += outcome
        trial.open_calls = CallExpectations(step.expect, call_checks) if step.expect.concerns_calls else None

    async def _exchange(
        self, trial: Trial, exchange: _Exchange, check: Check, tags: dict[str, str], values: dict[str, Any]
    ) -> list[Deviation]:
        step, limit, windows = exchange.step, trial.test.spec.timeout, self._context.windows
        exchange.attempts += 1
        windows.log.note_exchange(trial.id, None)
        try:
            async with asyncio.timeout(limit):
                driver = self._context.drivers[step.request.protocol]
                exchange.response = response = await driver.send(step.request.part, step.expect.part, tags)
        except TimeoutError:
            whom = getattr(step.request.part, "url", None) or getattr(step.request.part, "service", "it")
            raise Undelivered(f"{whom} gave no response within {format_duration(limit)} (spec.timeout)") from None
        finally:
            windows.last_response_at = time.time()
            windows.log.note_exchange(trial.id, windows.last_response_at)
        deviations = list(islice(check(response), MAX_DEVIATIONS))
        reads_body = any(path.startswith(("$", "text")) for path in step.capture.values())
        if reads_body or any(entry.count != 0 for entry in step.expect.calls):
            deviations = [found for found in deviations if found.field != UNNOTICED_REDIRECT]
        for name, path in step.capture.items() if not deviations else ():
            values[name] = captured(path, response)
            if values[name] is UNSET:
                deviations.append(deviation(f"capture.{name}", path, UNSET, f"the response has nothing at {path}"))
        return deviations
