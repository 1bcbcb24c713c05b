"""One round's traffic against the scenario's OpenAPI documents, and whose each breach is."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from harness.declarative.contract import Contract
from harness.declarative.records import Records
from harness.declarative.trial import Trial
from harness.declarative.verdicts import MAX_DEVIATIONS
from harness.model.base import Address
from harness.model.result import Deviation, Trouble
from harness.openapi.model import Api
from harness.protocols.calls import SET_ASIDE, Call, CallLog, Observed
from harness.protocols.driver import Check, Driver, ProtocolContext
from harness.protocols.http.message import SeenRequest, SeenResponse, decoded_path
from harness.protocols.journal import EXECUTION_HEADER


class Conformance:
    """`is_whole_run`: all that should have caused traffic has run, so a document that met none is an error."""

    def __init__(self, apis: Mapping[str, Api], context: ProtocolContext, log: CallLog) -> None:
        self.apis = apis
        self.is_whole_run = False
        self._context = context
        self._log = log
        self._contracts = {key: Contract(key, api) for key, api in apis.items()}
        self._of_responses: dict[str, list[Deviation]] = {}
        self._own_requests: set[Call] = set()

    def watching(self, drivers: dict[str, Driver]) -> dict[str, Driver]:
        return drivers | {"http": _Watched(drivers["http"], self)} if "http" in drivers else drivers

    def _destination(self, url: str) -> tuple[str | None, Contract | None]:
        """The boundary that a URL leads to, and the document of whoever answers there."""
        parts, addresses = urlsplit(url), self._context.addresses
        address = Address(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))
        if behind := addresses.behind_host_port(address):
            return None, self._contracts.get(addresses.service_named(behind.host) or "")
        for one in self._context.plan.services:
            places = (one.offered_at, addresses.offered.get(one.offered_at))
            if any(_same_place(address, place) for place in places if place):
                target = addresses.service_named(urlsplit(one.http_target or "").hostname or "")
                return one.id, self._contracts.get(one.id) or self._contracts.get(target or "")
        return None, self._contracts.get(addresses.service_named(address.host) or "")

    def _prefix(self, boundary: str | None) -> str:
        """What a proxy puts before each path."""
        targets = (one.http_target for one in self._context.plan.services if one.id == boundary)
        return urlsplit(next(targets, None) or "").path.rstrip("/")

    @property
    def calls_so_far(self) -> int:
        return len(self._log.calls)

    def claim(self, test: str, method: str, url: str, since: int) -> Call | None:
        """A Test's own request to a boundary is recorded as a call, and may be wrong on purpose."""
        boundary, path = self._destination(url)[0], decoded_path(urlsplit(url).path or "/")
        for call in self._log.calls[since:] if boundary else ():
            seen = call.request
            is_it = isinstance(seen, SeenRequest) and (seen.method, seen.plain_path) == (method, path)
            if is_it and call.service_id == boundary and test in call.tests and call not in self._own_requests:
                self._own_requests.add(call)
                return call
        return None

    def of_response(self, test: str, method: str, response: SeenResponse, since: int) -> list[Deviation]:
        """They are kept, since a later attempt of `eventually` does not make up for them."""
        found: list[Deviation] = []
        requests = [(method, response.url), *((hop.method, hop.url) for hop in response.redirects)]
        answers: list[SeenResponse | int] = [*(hop.status for hop in response.redirects), response]
        for (verb, url), answer in zip(requests, answers, strict=True):
            (boundary, contract), call = self._destination(url), self.claim(test, verb, url, since)
            # A call without a response was answered by the harness itself, with 501 or 502.
            if contract and not (call and call.response is None):
                path = decoded_path(urlsplit(url).path or "/")
                found += contract.of_response(verb, path, self._prefix(boundary), answer)
        if found:
            self._of_responses[test] = _distinct([*self._of_responses.get(test, ()), *found])
        return found

    def of_calls(self, calls: Iterable[Call]) -> Iterator[tuple[Call, Deviation]]:
        mocked = {one.id for one in self._context.plan.services if one.mode == "mocked"}
        for call in calls:
            contract = self._contracts.get(call.service_id)
            if contract and call.tests != (SET_ASIDE,) and call not in self._own_requests:
                found = contract.of_call(call, self._prefix(call.service_id), is_mocked=call.service_id in mocked)
                yield from ((call, one) for one in found)

    def applied(self, trial: Trial) -> Trial:
        of_calls = (one for _, one in self.of_calls(self._log.by_test.get(trial.id, ())))
        # The runner may have added to a message.
        new = [
            one
            for one in _distinct([*self._of_responses.get(trial.id, ()), *of_calls])
            if not any(known.message.startswith(one.message) for known in trial.deviations)
        ]
        return dataclasses.replace(trial, deviations=[*trial.deviations, *new][:MAX_DEVIATIONS]) if new else trial

    def troubles(self, trials: Sequence[Trial], records: Records) -> list[Trouble]:
        """Once `applied` has seen each of the trials."""
        tests = {trial.id for trial in trials}
        breaches = self.of_calls(call for call in self._log.calls if tests.isdisjoint(call.tests))
        if texts := self.described(breaches, records):
            more = f" (and {len(texts) - 1} more)" if texts[1:] else ""
            return [Trouble(f"outside any test, {texts[0]}{more}", "verify", "\n".join(texts[1:]), "failed")]
        # A red Test may be why nothing came, and says more.
        if not self.is_whole_run or any(trial.deviations or trial.error for trial in trials):
            return []
        return [Trouble(one.why_unused(), "verify") for one in self._contracts.values() if not one.was_used]

    def described(self, breaches: Iterable[tuple[Call, Deviation]], records: Records) -> list[str]:
        """With credentials masked."""
        distinct = {one.message: (call, one) for call, one in breaches}.values()
        masked = (records.miss_text(dataclasses.replace(call, miss=one)) for call, one in distinct)
        return list(islice(masked, MAX_DEVIATIONS))

    def notes(self) -> list[str]:
        return [note for contract in self._contracts.values() for note in contract.notes()]


def _same_place(one: Address, other: Address) -> bool:
    here = ("localhost", "127.0.0.1", "0.0.0.0")
    return one == other or (one.port == other.port and one.host in here and other.host in here)


def _distinct(found: Iterable[Deviation]) -> list[Deviation]:
    return list({one.message: one for one in found}.values())[:MAX_DEVIATIONS]


class _Watched(Driver):
    """The HTTP driver, so that any runner has its responses checked. That is not done in `send`, which is timed."""

    def __init__(self, driver: Driver, conformance: Conformance) -> None:
        super().__init__(driver.surroundings)
        self._driver = driver
        self._conformance = conformance
        self._unchecked: dict[Observed, tuple[str, int]] = {}

    async def send(self, request: Any, expect: Any, tags: dict[str, str]) -> Observed:
        test, since = tags[EXECUTION_HEADER], self._conformance.calls_so_far
        try:
            response = await self._driver.send(request, expect, tags)
        except BaseException:
            if self._conformance.calls_so_far > since:
                self._conformance.claim(test, request.method, request.url, since)
            raise
        self._unchecked[response] = test, since
        return response

    def response_check(self, request: Any, expect: Any) -> Check:
        own = self._driver.response_check(request, expect)

        def check(response: SeenResponse) -> Iterator[Deviation]:
            sent = self._unchecked.pop(response, None)
            found = self._conformance.of_response(sent[0], request.method, response, sent[1]) if sent else []
            yield from own(response)
            yield from found

        return check

    def call_check(self, service: Any, pattern: Any) -> Check:
        return self._driver.call_check(service, pattern)
