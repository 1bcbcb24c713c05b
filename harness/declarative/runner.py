"""Runs one Test: its steps in turn, and the waits for its calls."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from msgspec import UNSET
from msgspec.structs import replace

from harness.declarative.calls import CallExpectations
from harness.declarative.captures import captured, lacking
from harness.declarative.exchange import Exchange
from harness.declarative.names import Names
from harness.declarative.records import step_record
from harness.declarative.trial import Trial
from harness.declarative.verdicts import of_calls
from harness.declarative.windows import Windows, needs_windows
from harness.matching.compare import deviation
from harness.model.base import Invalid
from harness.model.errors import RunError
from harness.model.resources import Service, Step
from harness.model.scenario import Settle
from harness.model.template import templates_in
from harness.protocols.driver import Driver
from harness.protocols.fixtures import FixtureTable, takes_no_more
from harness.protocols.journal import Journal
from harness.templates.filling import filled
from harness.templates.language import Values

# A server logs its traceback just after it has answered.
LOG_LAG_SECONDS = 0.1


@dataclass(frozen=True)
class TestContext:
    """What Tests run against. `values` are the names that all of their templates know."""

    drivers: dict[str, Driver]
    services: dict[str, Service]
    journal: Journal
    rule: Settle
    windows: Windows
    values: Values
    fixture_tables: Mapping[str, FixtureTable] = field(default_factory=dict)
    has_logs: bool = False


class Runner(Protocol):
    """Made with a TestContext."""

    async def run(self, trial: Trial) -> None:
        """Fills the trial in. Raises RunError if it cannot be run or judged."""


class StepRunner:
    def __init__(self, context: TestContext) -> None:
        self._context = context

    async def run(self, trial: Trial) -> None:
        context, spec = self._context, trial.test.spec
        journal, windows = context.journal, context.windows
        tags, given = journal.open(trial.id), dict(context.values)
        if trial.test.has_templates:
            given |= {"unique": journal.new_unique(trial.id), "uuid": partial(journal.new_uuid, trial.id)}
        names = Names(given)
        trial.captured = names.captured
        journal.log.running = None if windows.parallel else trial.id
        await self._own_steps(trial, tags, names)
        trial.finished_at = time.time()
        if context.has_logs and (trial.deviations or trial.error):
            await asyncio.sleep(LOG_LAG_SECONDS)
        await windows.await_expected(trial)
        if spec.cleanup:
            await self._tidy_up(trial, tags, names)
        if needs_windows(trial.test):
            await windows.separate(time.time(), trial.open_calls.concern if trial.open_calls else lambda _: False)

    async def _own_steps(self, trial: Trial, tags: dict[str, str], names: Names) -> None:
        steps = trial.test.spec.steps
        try:
            for number, written in enumerate(steps, 1):
                trial.step = written
                self._offer_fixtures(trial, names)
                step = await self._step(trial, written, tags, names)
                if not trial.deviations and (number < len(steps) or any(call.capture for call in step.expect.calls)):
                    await self._close_step(trial, step, names, is_last=number == len(steps))
                if trial.deviations:
                    break
        except Invalid as fault:
            trial.error = f"with its templates filled in, {fault}"
        except RunError as error:
            trial.error = str(error)
        if trial.error and len(steps) > 1:
            trial.error = f"step {number}: {trial.error}"

    def _offer_fixtures(self, trial: Trial, names: Names) -> None:
        """Each from the step on by which all that it uses has been captured."""
        spec = trial.test.spec
        for service_id, fixtures in spec.fixtures.items():
            if service_id not in self._context.fixture_tables:
                raise takes_no_more(service_id)
            # The steps that come before every Test may capture what a case uses.
            has_begun = trial.step and any(scope is spec.case for scope in trial.step.scopes)
            values = names.within(spec.case if has_begun else None)
            known = {*values, "request"}
            ready = [one for one in fixtures if all(template.names <= known for template in templates_in(one))]
            self._context.fixture_tables[service_id].set_for_test(trial.id, ready, values)

    async def _await_calls(self, trial: Trial, *, watch: bool) -> None:
        windows, expected, began = self._context.windows, trial.open_calls, time.time()
        await windows.await_expected(trial)
        if watch and expected and expected.can_be_exceeded and not trial.waited_out:
            await windows.watch(time.time(), lambda call: trial.id in call.tests and expected.concern(call))
        trial.seconds_waited += 0 if trial.finished_at else time.time() - began

    async def _judge_calls(self, trial: Trial) -> None:
        """Now, and for good, because a later step may rightly add to them."""
        await self._await_calls(trial, watch=True)
        trial.by_timing |= bool(trial.open_calls and trial.open_calls.can_be_exceeded and not trial.waited_out)
        try:
            trial.deviations += of_calls(trial, self._context.windows)
        finally:
            trial.open_calls = None

    async def _close_step(self, trial: Trial, step: Step, names: Names, *, is_last: bool) -> None:
        """Takes what it captures from its calls. Those of the last step stay open, so that a late one counts."""
        expected, windows = trial.open_calls, self._context.windows
        if expected is None:
            return
        await (self._await_calls(trial, watch=False) if is_last else self._judge_calls(trial))
        calls = sorted(windows.log.by_test[trial.id], key=lambda call: call.at)
        for entry, found in zip(step.expect.calls, expected.matching(calls), strict=True):
            for name, capture in entry.capture.items() if found else ():
                names.capture(step, name, value := captured(capture, calls[max(found)].request))
                if value is UNSET:
                    why = f"the call at {entry.service_id} has {lacking(capture)}"
                    trial.deviations.append(deviation(f"capture.{name}", str(capture), UNSET, why))

    async def _tidy_up(self, trial: Trial, tags: dict[str, str], names: Names) -> None:
        """The Test's calls are judged first, since tidying up may keep one from being made, or make one."""
        try:
            await self._judge_calls(trial)
            self._offer_fixtures(trial, names)
        except (RunError, Invalid) as error:
            trial.error = trial.error or str(error)
        for written in trial.test.spec.cleanup:
            was_red, own = bool(trial.deviations or trial.error), Trial(trial.test, trial.id)
            try:
                await self._step(own, written, tags, names)
            except (RunError, Invalid) as error:
                own.error = f"while tidying up: {error}"
            if (own.error or own.deviations) and not was_red:
                trial.step, trial.error, trial.deviations = written, own.error, own.deviations
                trial.steps += own.steps

    async def _step(self, trial: Trial, written: Step, tags: dict[str, str], names: Names) -> Step:
        step, context = written, self._context
        if written.has_templates:
            values = names.within(*written.scopes)
            parts = {
                key: filled(getattr(written, key), values) for key in ("request", "expect", "capture", "eventually")
            }
            step = replace(written, **parts)
        exchange = Exchange(context.drivers[step.request.protocol], context.windows, trial, step, tags)
        try:
            checks = [
                context.drivers[c.protocol].call_check(context.services[c.service_id], c.part)
                for c in step.expect.calls
            ]
            trial.deviations += await exchange.run()
        finally:
            trial.steps.append(step_record(step, exchange.response, exchange.attempts))
        for name, value in exchange.captured.items():
            names.capture(written, name, value)
        trial.open_calls = CallExpectations(step.expect, checks) if step.expect.concerns_calls else None
        return step
