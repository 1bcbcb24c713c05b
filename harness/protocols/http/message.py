"""HTTP requests and responses as they were seen, and what they are compared with."""

import re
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
from harness.matching.multimap import Values, grouped, multimap_differences, singly
from harness.model.errors import RunError
from harness.model.result import Deviation
from harness.model.wire import ExpectedHttpContent, ExpectedMultimap, HttpContent, HttpExpect, HttpPattern, pairs
from harness.protocols.driver import Check
from harness.protocols.http.bodies import TooLarge, decompressed

_PARAMETER = re.compile(r"\{([A-Za-z_]\w*)\}", re.ASCII)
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

    def plain_body(self) -> bytes:
        plain = bytes(self.body)
        for encoding in self.headers.get("content-encoding", ()):
            with suppress(zlib.error, TooLarge):
                plain = decompressed(plain, encoding)
        return plain

    def _content(self) -> tuple[int, str, Any]:
        if self._decoded[0] != len(self.body):
            plain, payload = self.plain_body().removeprefix(BOM_UTF8), UNSET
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
        self._target = target
        self.written_path, _, self._query = target.partition("?")
        self.path = unquote(self.written_path) if "%" in self.written_path else self.written_path

    def head(self) -> bytes:
        return b" ".join([self._target.encode(errors="replace"), *(value for _, value in self.raw_headers)])

    def for_templates(self, pattern: HttpPattern) -> dict[str, Any]:
        """`request`, in the answer of the fixture that has this pattern."""
        found = (route := _route(pattern)) and route.fullmatch(self.written_path)
        names = {name.decode(errors="replace") for name, _ in self.raw_headers}
        return {
            "method": self.method,
            "path": self.path,
            "params": {name: unquote(text) for name, text in found.groupdict().items()} if found else {},
            "query": singly(self.query),
            "headers": singly(self.headers | {name: self.headers[name.lower()] for name in names}),
            "body": self.text if self.payload is UNSET else self.payload,
            "form": singly(_query(self.text)) if self.payload is UNSET else {},
        }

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


def _route(pattern: HttpPattern) -> re.Pattern[str] | None:
    """For a path such as /charges/{id}, in which a name in braces stands for one segment."""
    parts = _PARAMETER.split(pattern.path.partition("?")[0]) if isinstance(pattern.path, str) else []
    if not parts[1:]:
        return None
    if len(set(parts[1::2])) < len(parts[1::2]):
        raise RunError(f"the path {pattern.path} has one name twice; give each its own")
    spelled = (
        "".join(f"(?:{re.escape(c)}|(?i:{_escaped(c)}))" if c != "/" else c for c in unquote(t)) for t in parts[::2]
    )
    names = (*(f"(?P<{name}>[^/]+)" for name in parts[1::2]), "")
    return re.compile("".join(text + name for text, name in zip(spelled, names, strict=True)))


def _escaped(character: str) -> str:
    return "".join(f"%{byte:02x}" for byte in character.encode())


def has_parameters(pattern: HttpPattern) -> bool:
    return _route(pattern) is not None


def split_path(pattern: HttpPattern) -> tuple[Any, ExpectedMultimap]:
    if not isinstance(pattern.path, str):
        return pattern.path, pattern.query
    path, _, query = pattern.path.partition("?")
    in_path: ExpectedMultimap = {name: v[0] if len(v) == 1 else tuple(v) for name, v in _query(query).items()}
    return unquote(path), in_path | pattern.query


def request_check(pattern: HttpPattern) -> Check:
    (path, query), content, route = split_path(pattern), _content_check(pattern), _route(pattern)

    def differences(seen: SeenRequest) -> Iterator[Deviation]:
        yield from WHOLE.differences(pattern.method, seen.method, "method")
        if not (route and route.fullmatch(seen.written_path)):
            yield from WHOLE.differences(path, seen.path, "path")
        if query:
            yield from multimap_differences(query, seen.query, "query", any_case=False)
        yield from content(seen)

    return differences
