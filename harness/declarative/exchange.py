"""One step's request and response, repeated for as long as `eventually` allows."""

import asyncio
import time
from itertools import islice
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from harness.declarative.captures import captured, lacking, reads_body
from harness.declarative.trial import Trial
from harness.declarative.verdicts import MAX_DEVIATIONS
from harness.declarative.windows import Windows
from harness.matching.compare import deviation
from harness.model.base import format_duration
from harness.model.resources import Step
from harness.model.result import Deviation
from harness.protocols.calls import Observed
from harness.protocols.driver import ANSWER_BY, UNNOTICED_REDIRECT, Check, Driver, Undelivered
from harness.system.waiting import until


class Exchange:
    def __init__(self, driver: Driver, windows: Windows, trial: Trial, step: Step, tags: dict[str, str]) -> None:
        self.response: Observed | None = None
        self.attempts = 0
        self.captured: dict[str, Any] = {}
        self._driver = driver
        self._windows = windows
        self._trial = trial
        self._step = step
        self._tags = tags

    async def run(self) -> list[Deviation]:
        step, outcome = self._step, list[Deviation]()
        check = self._driver.response_check(step.request.part, step.expect.part)
        failure: Undelivered | None = None

        async def attempt() -> bool:
            nonlocal outcome, failure
            try:
                outcome, failure = await self._attempt(check), None
            except Undelivered as undelivered:
                failure = undelivered
            if self.attempts == 1 and step.eventually and (outcome or failure):
                self._windows.on_wait(self._trial, f"{failure or outcome[0].message}; trying again")
            return not (outcome or failure)

        await until(attempt, step.eventually or 0)
        if failure:
            raise failure
        if outcome and step.eventually:
            tried = f"; tried {self.attempts} times in {format_duration(step.eventually)}"
            outcome[0] = replace(outcome[0], message=outcome[0].message + tried)
        return outcome

    async def _send(self) -> Observed:
        step, limit, windows = self._step, self._trial.test.spec.timeout, self._windows
        windows.log.note_exchange(self._trial.id, None)
        try:
            async with asyncio.timeout(limit) as timeout:
                ANSWER_BY.set(timeout.when())
                return await self._driver.send(step.request.part, step.expect.part, self._tags)
        except TimeoutError:
            whom = getattr(step.request.part, "url", None) or getattr(step.request.part, "service", "it")
            raise Undelivered(f"{whom} gave no response within {format_duration(limit)} (spec.timeout)") from None
        finally:
            windows.last_response_at = time.time()
            windows.log.note_exchange(self._trial.id, windows.last_response_at)

    async def _attempt(self, check: Check) -> list[Deviation]:
        step, began = self._step, time.monotonic()
        self.attempts += 1
        self.response = response = await self._send()
        # The first connection to a service waits for it to listen, which is not the request's time.
        seconds = time.monotonic() - max(began, self._driver.surroundings.addresses.first_reached_at())
        self._trial.seconds_waited += time.monotonic() - began - seconds
        deviations = list(islice(check(response), MAX_DEVIATIONS))
        if deviations and (any(map(reads_body, step.capture.values())) or any(one.least for one in step.expect.calls)):
            deviations = [found for found in deviations if found.field != UNNOTICED_REDIRECT]
        if step.expect.within is not None and seconds > step.expect.within:
            why = f"expected at most {format_duration(step.expect.within)}, took {format_duration(seconds)}"
            deviations.append(deviation("within", step.expect.within, round(seconds, 4), why))
        for name, capture in step.capture.items() if not deviations else ():
            if (value := captured(capture, response)) is UNSET:
                deviations.append(
                    deviation(f"capture.{name}", str(capture), UNSET, f"the response has {lacking(capture)}")
                )
            else:
                self.captured[name] = value
        return deviations
