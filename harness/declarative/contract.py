"""One service or boundary with its OpenAPI document: the breaches of what was seen, and what went unchecked."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from harness.declarative.verdicts import MAX_DEVIATIONS
from harness.matching.json import bounded
from harness.model.result import Deviation
from harness.openapi.messages import Body, Checker, is_exempt
from harness.openapi.model import Api, Operation
from harness.openapi.validation import Breach
from harness.protocols.calls import Call, Observed
from harness.protocols.http.message import Seen, SeenRequest, SeenResponse

_MOST_LISTED = 10


def _body(seen: Seen) -> Body | None:
    return Body(*seen.content(), seen.form()) if seen.is_whole else None


def _relayed_body(described: dict[str, Any]) -> Body | None:
    """A proxy keeps only the start of a response."""
    if "body" in described:
        return Body("JSON", described["body"])
    length = described["headers"].get("content-length", [""])[0]
    is_whole = "unreadable" not in described and length == str(len(described["text"].encode(errors="replace")))
    return Body(described["text"]) if is_whole else None


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _MOST_LISTED} more" if listed[_MOST_LISTED:] else ""
    return ", ".join(listed[:_MOST_LISTED]) + more


class Contract:
    """A `prefix` is what a proxy puts before the path."""

    def __init__(self, key: str, api: Api) -> None:
        self.was_used = False
        self._key = key
        self._api = api
        self._checker = Checker(api)
        self._undescribed: dict[str, None] = {}
        self._passed_over: dict[str, None] = dict.fromkeys(api.remarks)

    def _operations(self, path: str, prefix: str) -> tuple[str, list[Operation]]:
        if prefix and (found := self._checker.operations_at(prefix + path)):
            return prefix + path, found
        return path, self._checker.operations_at(path)

    def _deviations(self, what: str, found: Iterable[Breach]) -> list[Deviation]:
        self.was_used = True
        return [
            Deviation(
                f"openapi.{self._key}.{one.where}",
                one.wanted,
                bounded(one.actual),
                f"{what} breaks {one.at or self._api.file}: {one}",
            )
            for one in islice(found, MAX_DEVIATIONS)
        ]

    def of_response(self, method: str, path: str, prefix: str, answer: Observed | int) -> list[Deviation]:
        """One that a Test got. Of a redirect that was followed, only the status is known."""
        operation = next((one for one in self._operations(path, prefix)[1] if one.method == method), None)
        if operation is None:
            self._undescribed[f"{method} {path}"[:200]] = None
            return []
        return self._of_answer(operation, answer, f"{self._key}'s response")

    def _of_answer(self, operation: Operation, answer: Observed | int, whose: str) -> list[Deviation]:
        if isinstance(answer, int):
            status, headers, body = answer, None, None
        elif isinstance(answer, SeenResponse):
            status, headers, body = answer.status, answer.headers, _body(answer)
        else:
            described = answer.describe()
            status, headers, body = described["status"], described["headers"], _relayed_body(described)
        if is_exempt(operation, status):
            self._passed_over[f"the unlisted status {status} of {operation}"] = None
            return []
        if headers is not None and body is None and "json" in str(headers.get("content-type")):
            self._passed_over[f"a body of {operation} that was not kept whole"] = None
        found = self._checker.response(operation, status, headers, body)
        return self._deviations(f"{whose} {status} to {operation}", found)

    def of_call(self, call: Call, prefix: str, *, is_mocked: bool) -> list[Deviation]:
        if not isinstance(seen := call.request, SeenRequest):
            return []
        path, operations = self._operations(seen.plain_path, prefix)
        operation = next((one for one in operations if one.method == seen.method), None)
        if operation is None and operations and seen.method not in ("HEAD", "OPTIONS"):
            wanted = " or ".join(dict.fromkeys(one.method for one in operations))
            breach = Breach("method", wanted, seen.method, operations[0].at)
            return self._deviations(f"the call {seen.method} {operations[0].path} to {self._key}", [breach])
        if operation is None:
            self._undescribed[seen.summary[:200]] = None
            return []
        breaches = self._checker.request(operation, path, seen.query, seen.headers, _body(seen))
        found = self._deviations(f"the call {operation} to {self._key}", breaches)
        if call.response:
            whose = f"{self._key}'s mocked answer" if is_mocked else f"{self._key}'s response"
            found += self._of_answer(operation, call.response, whose)
        elif call.outcome in ("reset", "hang"):
            self._passed_over[f"the injected {call.outcome} of {operation}"] = None
        return found

    def why_unused(self) -> str:
        start = f"nothing was checked against {self._api.file}"
        if self._undescribed:
            first = self._api.operations[0]
            example = f"{first.method} {first.bases[0]}{first.path}"
            got = f"{self._key} got only {_some(self._undescribed)}, while the document has paths as in {example}"
            return f"{start}: {got}; correct its paths, or the base path in its 'servers'"
        remedy = f"add a Test that reaches it, or take {self._key} out of 'openapi'"
        return f"{start}: no Test got a response from {self._key} that it covers, and no call came; {remedy}"

    def notes(self) -> list[str]:
        lists = (("does not describe", self._undescribed), ("was not applied to", self._passed_over))
        return [f"{self._key}: {self._api.file} {verb} {_some(names)}" for verb, names in lists if names]
