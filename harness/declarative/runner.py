"""Runs one Test: its steps in turn, and the waits for its calls."""

import asyncio
import time
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from msgspec import UNSET
from msgspec.structs import replace

from harness.declarative.calls import CallExpectations
from harness.declarative.captures import captured, filled
from harness.declarative.trial import Exchange, Trial
from harness.matching.compare import deviation
from harness.model.base import Invalid, format_duration
from harness.model.errors import RunError
from harness.model.resources import Service, Step
from harness.model.result import Deviation
from harness.model.scenario import Settle
from harness.protocols.driver import Check, Driver, Undelivered
from harness.protocols.journal import Journal
from harness.system.waiting import settle, until

MAX_DEVIATIONS = 50


@dataclass(frozen=True)
class Bench:
    """What Tests run against. With `quiet_after_each`, a late call cannot be credited to the next test."""

    drivers: dict[str, Driver]
    services: dict[str, Service]
    journal: Journal
    rule: Settle
    quiet_after_each: bool


class Runner(Protocol):
    """Made with a Bench."""

    async def run(self, trial: Trial) -> None:
        """Fills the trial in. Raises RunError if it cannot be run or judged."""


def awaits_calls(trial: Trial, journal: Journal) -> bool:
    return trial.open_calls is not None and not trial.open_calls.complete(journal.by_test.get(trial.id, []))


def is_red(trial: Trial, journal: Journal) -> bool:
    return bool(trial.deviations or trial.error or any(call.miss for call in journal.by_test.get(trial.id, [])))


def never_quiet(rule: Settle) -> str:
    quiet, deadline = format_duration(rule.quiet), format_duration(rule.deadline)
    return f"calls came for {deadline} and never paused for {quiet}, so they cannot be counted; shorten settle.quiet"


class StepRunner:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    async def run(self, trial: Trial) -> None:
        bench, steps = self._bench, trial.test.spec.all_steps
        tags = bench.journal.open(trial.id)
        values: dict[str, Any] = {}
        try:
            for number, step in enumerate(steps, 1):
                await self._step(trial, _with_values(step, values), tags, values)
                if trial.deviations or number == len(steps):
                    break
                if trial.open_calls and step.expect.concerns_calls:
                    await self._settle(trial)
                    trial.deviations += trial.open_calls.deviations(bench.journal.by_test[trial.id])
                trial.open_calls = None
                if trial.deviations:
                    break
        except RunError as error:
            trial.error = f"step {len(trial.exchanges)}: {error}" if len(steps) > 1 else str(error)
        if bench.quiet_after_each:
            await self._settle(trial)

    async def _settle(self, trial: Trial) -> None:
        """A test that is red already waits less long, but still enough to keep its late calls from the next."""
        journal, rule, began = self._bench.journal, self._bench.rule, time.monotonic()

        async def look() -> tuple[bool, int]:
            given_up = time.monotonic() - began > 3 * rule.quiet and is_red(trial, journal)
            return given_up or not awaits_calls(trial, journal), len(journal.by_test[trial.id])

        outcome = await settle(look, rule)
        trial.waited_out = outcome == "incomplete"
        if outcome == "restless":
            raise RunError(never_quiet(rule))

    async def _step(self, trial: Trial, step: Step, tags: dict[str, str], values: dict[str, Any]) -> None:
        drivers, services = self._bench.drivers, self._bench.services
        exchange = Exchange(step)
        trial.exchanges.append(exchange)
        check = drivers[step.request.protocol].response_check(step.request.part, step.expect.part)
        call_checks = [
            drivers[call.protocol].call_check(services[call.service_id], call.part) for call in step.expect.calls
        ]
        outcome: list[Deviation] | Undelivered = []

        async def attempt() -> bool:
            nonlocal outcome
            try:
                outcome = await self._exchange(exchange, check, tags, trial.test.spec.timeout, values)
            except Undelivered as failure:
                outcome = failure
            return outcome == []

        await until(attempt, step.eventually or 0)
        if isinstance(outcome, Undelivered):
            raise outcome
        if outcome and step.eventually:
            tried = f"; tried {exchange.attempts} times in {format_duration(step.eventually)}"
            outcome[0] = replace(outcome[0], message=outcome[0].message + tried)
        trial.deviations += outcome
        trial.open_calls = CallExpectations(step.expect, call_checks) if step.expect.concerns_calls else None

    async def _exchange(
        self, exchange: Exchange, check: Check, tags: dict[str, str], limit: float, values: dict[str, Any]
    ) -> list[Deviation]:
        step = exchange.step
        exchange.attempts += 1
        try:
            async with asyncio.timeout(limit):
                driver = self._bench.drivers[step.request.protocol]
                exchange.response = response = await driver.send(step.request.part, step.expect.part, tags)
        except TimeoutError:
            whom = getattr(step.request.part, "url", None) or getattr(step.request.part, "service", "it")
            raise Undelivered(f"{whom} gave no response within {format_duration(limit)} (spec.timeout)") from None
        finally:
            self._bench.journal.last_activity = time.time()
        deviations = list(islice(check(response), MAX_DEVIATIONS))
        for name, path in step.capture.items() if not deviations else ():
            values[name] = captured(path, response)
            if values[name] is UNSET:
                deviations.append(deviation(f"capture.{name}", path, UNSET, f"the response has nothing at {path}"))
        return deviations


def _with_values(step: Step, values: dict[str, Any]) -> Step:
    try:
        return filled(step, values) if values else step
    except Invalid as fault:
        raise RunError(f"with the captured values filled in, {fault}") from None
