"""HTTP requests and responses as they were seen, and what they are compared with."""

import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec import UNSET

from harness.matching.compare import SUBSET, WHOLE, deviation
from harness.matching.json import NOT_JSON, brief, decode, encode
from harness.matching.multimap import Values, grouped, multimap_differences
from harness.model.errors import RunError
from harness.model.result import Deviation
from harness.model.wire import ExpectedHttpContent, ExpectedMultimap, HttpContent, HttpExpect, HttpPattern, pairs
from harness.protocols.driver import Check
from harness.protocols.http.bodies import TooLarge, decompressed

RawHeaders = Iterable[tuple[bytes, bytes]]


class Seen:
    """`body` may still be growing, so what is made from it is kept only while its length stays."""

    _decoded: tuple[int, str, Any] = (0, "", UNSET)

    def __init__(self, raw_headers: RawHeaders) -> None:
        self.raw_headers = raw_headers
        self.body = bytearray()

    @cached_property
    def headers(self) -> Values:
        return grouped(
            (name.decode(errors="replace"), value.decode(errors="replace")) for name, value in self.raw_headers
        )

    def _content(self) -> tuple[int, str, Any]:
        if self._decoded[0] != len(self.body):
            plain, payload = bytes(self.body), UNSET
            for encoding in self.headers.get("content-encoding", ()):
                with suppress(zlib.error, TooLarge):
                    plain = decompressed(plain, encoding)
            plain = plain.removeprefix(BOM_UTF8)
            with suppress(*NOT_JSON):
                payload = decode(plain)
            self._decoded = len(self.body), plain.decode(errors="backslashreplace"), payload
        return self._decoded

    @property
    def text(self) -> str:
        return self._content()[1]

    @property
    def payload(self) -> Any:
        return self._content()[2]

    def describe(self) -> dict[str, Any]:
        content = {"text": self.text} if self.payload is UNSET else {"body": self.payload}
        return {"headers": self.headers, **content}


class SeenRequest(Seen):
    def __init__(self, method: str, target: str, raw_headers: RawHeaders) -> None:
        super().__init__(raw_headers)
        self.method = method
        path, _, self._query = target.partition("?")
        self.path = unquote(path) if "%" in path else path

    @property
    def summary(self) -> str:
        return f"{self.method} {self.path}"[:300]

    @cached_property
    def query(self) -> Values:
        return _query(self._query)

    def describe(self) -> dict[str, Any]:
        return {"method": self.method, "path": self.path, "query": self.query, **super().describe()}


class SeenResponse(Seen):
    def __init__(self, status: int, raw_headers: RawHeaders) -> None:
        super().__init__(raw_headers)
        self.status = status

    @property
    def summary(self) -> str:
        return str(self.status)

    def describe(self) -> dict[str, Any]:
        return {"status": self.status, **super().describe()}


def _query(text: str) -> Values:
    return grouped(parse_qsl(text, keep_blank_values=True), any_case=False)


def outgoing(content: HttpContent) -> tuple[list[tuple[str, str]], bytes | None]:
    """Headers and body. JSON that was written as text goes out as it was written."""
    headers = pairs(content.headers)
    if content.text is not None:
        body, kind = content.text.encode(), "text/plain; charset=utf-8"
    elif content.body is not UNSET:
        body, kind = (
            content.body.encode() if isinstance(content.body, str) else encode(content.body),
            "application/json",
        )
    else:
        return headers, None
    has_kind = any(name.lower() == "content-type" for name, _ in headers)
    return headers if has_kind else [*headers, ("Content-Type", kind)], body


def _json(written: Any) -> Any:
    try:
        return decode(written) if isinstance(written, str) else written
    except NOT_JSON as error:
        raise RunError(f"the expected body is not valid JSON ({error}): {brief(written)}") from None


def _content_check(expected: ExpectedHttpContent) -> Check:
    bodies = [
        (c, _json(body)) for c, body in ((WHOLE, expected.body), (SUBSET, expected.body_contains)) if body is not UNSET
    ]

    def differences(seen: Seen) -> Iterator[Deviation]:
        if expected.headers:
            yield from multimap_differences(expected.headers, seen.headers, "headers")
        if expected.text is not None:
            yield from WHOLE.differences(expected.text, seen.text, "text")
        for comparer, wanted in bodies:
            if seen.payload is UNSET and seen.text:
                yield deviation("body", wanted, seen.text, f"expected JSON, got {brief(seen.text)}")
            else:
                yield from comparer.differences(wanted, seen.payload, "body")

    return differences


def response_check(expect: HttpExpect) -> Check:
    content = _content_check(expect)

    def differences(seen: SeenResponse) -> Iterator[Deviation]:
        if not WHOLE.matches(expect.status, seen.status):
            said = f", with {brief(seen.text if seen.payload is UNSET else seen.payload)}" if seen.text else ""
            yield deviation(
                "status", expect.status, seen.status, f"expected {brief(expect.status)}, got {seen.status}{said}"
            )
        yield from content(seen)

    return differences


def split_path(pattern: HttpPattern) -> tuple[Any, ExpectedMultimap]:
    if not isinstance(pattern.path, str):
        return pattern.path, pattern.query
    path, _, query = pattern.path.partition("?")
    in_path: ExpectedMultimap = {name: v[0] if len(v) == 1 else tuple(v) for name, v in _query(query).items()}
    return unquote(path), in_path | pattern.query


def request_check(pattern: HttpPattern) -> Check:
    (path, query), content = split_path(pattern), _content_check(pattern)

    def differences(seen: SeenRequest) -> Iterator[Deviation]:
        yield from WHOLE.differences(pattern.method, seen.method, "method")
        yield from WHOLE.differences(path, seen.path, "path")
        if query:
            yield from multimap_differences(query, seen.query, "query", any_case=False)
        yield from content(seen)

    return differences
