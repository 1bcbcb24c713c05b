"""Holds requests and responses to the operations of one document."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from harness.openapi.fields import FieldReader, Fields
from harness.openapi.model import Api, Operation, Shape, media_type
from harness.openapi.validation import Breach, Validator

_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")


class Body(NamedTuple):
    """`payload` is its JSON, if it is that. `problem` says why it could not be read."""

    text: str
    payload: Any = UNSET
    problem: str | None = None
    form: Fields | None = None


def is_exempt(operation: Operation, status: int) -> bool:
    """Any server may be overloaded or broken, and few documents say so. `default` lists no status."""
    is_listed = str(status) in operation.responses or f"{status // 100}XX" in operation.responses
    return (status == 429 or status >= 500) and not is_listed


class Checker:
    """Headers have lower-case names. A body of None was not seen whole, and is passed over."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._validator = Validator(api.schemas)
        self._fields = FieldReader(self._validator)

    def operations_at(self, path: str) -> list[Operation]:
        """Concrete paths come first."""
        return [operation for operation in self._api.operations if operation.route.fullmatch(path)]

    def request(
        self, operation: Operation, path: str, query: Fields, headers: Fields, body: Body | None
    ) -> Iterator[Breach]:
        found = operation.route.fullmatch(path)
        segments = zip(operation.names, found.groups() if found else (), strict=False)
        crumbs = (crumb.strip().partition("=") for line in headers.get("cookie", ()) for crumb in line.split(";"))
        holders = {
            "path": {name: [text.replace("%2F", "/")] for name, text in segments},
            "query": query,
            "headers": headers,
            "cookies": {name: [value] for name, _, value in crumbs},
        }
        yield from self._parameters(operation.request, holders)
        if body:
            yield from self._body(operation.request, headers, body)

    def response(
        self, operation: Operation, status: int, headers: Fields | None, body: Body | None
    ) -> Iterator[Breach]:
        """Of a redirect that was followed, only the status is known."""
        listed = operation.responses
        shape = listed.get(str(status)) or listed.get(f"{status // 100}XX") or listed.get("default")
        if shape is None and listed:
            yield Breach("status", " or ".join(listed), status, operation.at)
        if shape and headers is not None:
            yield from self._parameters(shape, {"headers": headers})
            if body and operation.method != "HEAD" and status >= 200 and status not in (204, 304):
                yield from self._body(shape, headers, body)

    def _parameters(self, shape: Shape, holders: Mapping[str, Fields]) -> Iterator[Breach]:
        for wanted in shape.parameters:
            where, value = f"{wanted.holder}.{wanted.name}", self._fields.parameter(wanted, holders[wanted.holder])
            if value is not UNSET:
                found = self._validator.breaches(wanted.schema, value, where)
                is_secret = wanted.holder == "cookies"
                yield from (one._replace(actual=UNSET, got="another value") if is_secret else one for one in found)
            elif wanted.required:
                yield Breach(where, "a value, since it is required", UNSET, wanted.at)

    def _body(self, shape: Shape, headers: Mapping[str, Sequence[str]], body: Body) -> Iterator[Breach]:
        if not shape.content:
            return
        kind, kinds = media_type(headers.get("content-type", [""])[0]), " or ".join(shape.content)
        ranges = (kind, f"{kind.partition('/')[0]}/*", "*/*")
        media = next((shape.content[name] for name in ranges if name in shape.content), None)
        is_json = kind.endswith(("/json", "+json"))
        if not body.text and not (kind and shape.needs_body):
            if shape.needs_body and "*/*" not in shape.content:
                yield Breach("body", kinds, UNSET, shape.at)
        elif media is None:
            yield Breach("headers.content-type", kinds, kind or UNSET, shape.at)
        elif is_json and body.payload is UNSET:
            yield Breach("body", "JSON", body.text or UNSET, shape.at, body.problem and f"none ({body.problem})")
        elif is_json:
            # The usual way to say that a body is a file, whatever it holds.
            if media.schema.get("format") != "binary":
                yield from self._validator.breaches(media.schema, body.payload, "body")
        elif kind in _FORMS and body.form is None:
            yield Breach("body", "a form that can be read", body.text, shape.at)
        elif kind in _FORMS:
            yield from self._validator.breaches(media.schema, self._fields.form(body.form or {}, media), "form")
        elif kind.startswith("text/") and not body.problem and self._fields.types(media.schema) == {"string"}:
            yield from self._validator.breaches(media.schema, body.text, "body")
