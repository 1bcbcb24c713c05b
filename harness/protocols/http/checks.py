"""What HTTP requests and responses are compared with."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import UNSET

from harness.matching.compare import SUBSET, TEXT, WHOLE, Comparer, deviation
from harness.matching.json import NOT_JSON, brief, decode, decode_received
from harness.matching.multimap import Values, multimap_differences, singly
from harness.matching.operators import is_matcher
from harness.matching.patterns import search
from harness.model.base import plural
from harness.model.errors import RunError
from harness.model.result import Deviation
from harness.model.wire import ExpectedEvent, ExpectedHttpContent, ExpectedMultimap, HttpExpect, HttpPattern
from harness.protocols.driver import UNNOTICED_REDIRECT, Check
from harness.protocols.http.events import events_in
from harness.protocols.http.message import Seen, SeenRequest, SeenResponse, decoded_path, fields_of

_PARAMETER = re.compile(r"\{([A-Za-z_][\w.-]*)\}", re.ASCII)
# How other tools write a part of a path that varies.
_PLACEHOLDER = re.compile(r"(\*+|(?<=/):[A-Za-z_]\w*|<[^/>]+>|\{[^/]*\})")
# Each key, with its value where nothing is said of it. Null is data.
_OF_AN_EVENT = {"event": None, "id": None, "data": UNSET}
_BRACKETED = re.compile(r"([^\[\]]+)((?:\[[^\[\]]*\]){1,20})")


def _json(written: Any) -> Any:
    try:
        return decode(written) if isinstance(written, str) else written
    except NOT_JSON as error:
        raise RunError(f"the expected body is not valid JSON ({error}): {brief(written)}") from None


def _nested(form: Values) -> dict[str, Any]:
    """Each field under its own name, and one such as card[number] or items[0] also where its brackets lead."""
    fields: dict[str, Any] = dict(singly(form))
    for name, values in form.items():
        if (found := _BRACKETED.fullmatch(name)) and found[1] not in form:
            *keys, last = [str(found[1]), *str(found[2])[1:-1].split("][")]
            holder = fields
            for key in keys:
                holder = holder.setdefault(key, {}) if isinstance(holder.get(key, {}), dict) else {}
            holder |= {last: fields[name]} if last else dict(zip(map(str, range(len(values))), values, strict=True))
    return {name: _listed(value) for name, value in fields.items()}


def _listed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    items = {key: _listed(item) for key, item in value.items()}
    return list(items.values()) if list(items) == list(map(str, range(len(items)))) else items


def _body_differences(comparer: Comparer, wanted: Any, seen: Seen) -> Iterator[Deviation]:
    content = seen.content()
    if content.payload is not UNSET or not (content.text or content.problem):
        yield from comparer.differences(wanted, content.payload, "body")
    elif comparer.subset and (form := seen.form()) is not None:
        yield from Comparer(subset=True, all_text=True).differences(wanted, _nested(form), "body")
    else:
        why = content.problem or f"expected JSON, got {brief(content.text)}"
        yield deviation("body", wanted, content.text, why, applies=False)


def _text_differences(wanted: Any, seen: Seen) -> Iterator[Deviation]:
    content = seen.content()
    # Bytes that are no text are shown as escapes, and the rest of them can still be searched.
    is_partial = content.problem and not (seen.is_whole and seen.plain_body() == seen.body and isinstance(wanted, str))
    found = list(TEXT.differences(wanted, content.text, "text"))
    # $not says only what was not found, as does any matcher that holds for no text at all.
    if is_partial and (found or "$not" in wanted or TEXT.matches(wanted, "")):
        found = [deviation("text", wanted, content.text, content.problem, applies=False)]
    yield from found


def _form_differences(field: str, fields: dict[str, Any], seen: Seen) -> Iterator[Deviation]:
    if (form := seen.form()) is None and (seen.body or not seen.is_whole):
        yield deviation(field, fields, seen.text, f"expected a form, got {brief(seen.text)}", applies=False)
    else:
        listed = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
        yield from multimap_differences(listed, form or {}, field, any_case=False)


def _event_differences(expected: Sequence[ExpectedEvent], seen: Seen) -> Iterator[Deviation]:
    came = list(islice(events_in(seen.plain_body()), len(expected)))
    if len(came) < len(expected):
        yield deviation("events", len(expected), came, f"expected {plural(len(expected), 'event')}, got {len(came)}")
    for index, (wanted, event) in enumerate(zip(expected, came, strict=False)):
        for key in (key for key, unsaid in _OF_AN_EVENT.items() if getattr(wanted, key) is not unsaid):
            value, actual, comparer = getattr(wanted, key), event.get(key, UNSET), TEXT
            if isinstance(value, dict | list | None) and not is_matcher(value):
                with suppress(*NOT_JSON):
                    actual, comparer = decode_received(event["data"]), WHOLE
            yield from comparer.differences(value, actual, f"events[{index}].{key}")


def _content_check(expected: ExpectedHttpContent) -> Check:
    written = ((WHOLE, expected.body), (SUBSET, expected.body_contains))
    bodies = [(comparer, _json(body)) for comparer, body in written if body is not UNSET]
    file = Path(expected.body_file).read_bytes() if expected.body_file else None

    def differences(seen: Seen) -> Iterator[Deviation]:
        if expected.headers:
            yield from multimap_differences(expected.headers, seen.headers, "headers")
        if expected.text is not None:
            yield from _text_differences(expected.text, seen)
        for field, fields in (("form", expected.form), ("multipart", expected.multipart)):
            yield from _form_differences(field, fields, seen) if fields else ()
        if file is not None and seen.plain_body() != file:
            why = f"expected the {len(file)} bytes of {expected.body_file}, got {brief(seen.text)}"
            yield deviation("body_file", expected.body_file, seen.text, why, applies=not seen.content().problem)
        for comparer, wanted in bodies:
            yield from _body_differences(comparer, wanted, seen)

    return differences


def response_check(expect: HttpExpect) -> Check:
    content, is_bare = _content_check(expect), expect == HttpExpect(expect.status)

    def differences(seen: SeenResponse) -> Iterator[Deviation]:
        chain = f" after {', '.join(map(str, seen.redirects))}" if seen.redirects else ""
        if not WHOLE.matches(expect.status, seen.status):
            said = f", with {brief(seen.text if seen.payload is UNSET else seen.payload)}" if seen.body else ""
            why = f"expected {brief(expect.status)}, got {seen.status}{chain}{said}"
            yield deviation("status", expect.status, seen.status, why)
        elif is_bare and _went_elsewhere(seen):
            remedy = "if that is right, check the body or `url` too"
            why = f"the status {seen.status} came only{chain}, which may be any page, such as a login's; {remedy}"
            yield deviation(UNNOTICED_REDIRECT, seen.url, seen.final_url, why)
        if expect.url is not None:
            is_path = isinstance(expect.url, str) and expect.url.startswith("/")
            yield from WHOLE.differences(
                expect.url, _after_origin(seen.final_url) if is_path else seen.final_url, "url"
            )
        yield from content(seen)
        yield from _event_differences(expect.events, seen) if expect.events else ()

    return differences


def _after_origin(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def _went_elsewhere(seen: SeenResponse) -> bool:
    if not seen.redirects or any(redirect.set_a_cookie for redirect in seen.redirects):
        return False
    return len({decoded_path(urlsplit(url).path).rstrip("/") for url in (seen.url, seen.final_url)}) > 1


def route_of(pattern: HttpPattern) -> re.Pattern[str] | None:
    """For a path such as /charges/{id}, in which a name in braces stands for one segment."""
    parts = _PARAMETER.split(pattern.path.partition("?")[0]) if isinstance(pattern.path, str) else []
    if not parts[1:]:
        return None
    if len(set(parts[1::2])) < len(parts[1::2]):
        raise RunError(f"the path {pattern.path} has one name twice; give each its own")
    return re.compile("([^/]+)".join(re.escape(decoded_path(text)) for text in parts[::2]))


def _path_differences(path: Any, seen: SeenRequest) -> Iterator[Deviation]:
    """A path such as /charges/:id is text. It must not pass for a ban that /charges/7 has kept."""
    for found in WHOLE.differences(path, seen.plain_path, "path"):
        parts = _PLACEHOLDER.split(path) if isinstance(path, str) else []
        loosely = (re.escape(t) if at % 2 == 0 else ".*" if "*" in t else "[^/]+" for at, t in enumerate(parts))
        if parts[1:] and search(f"^{''.join(loosely)}$", seen.plain_path):
            remedy = "only a name in braces, such as {id}, stands for a segment; for more, use $regex"
            why = f"expected {brief(path)}, got {brief(seen.plain_path)}; {remedy}"
            yield deviation("path", path, seen.plain_path, why, applies=False)
        else:
            yield found


def split_path(pattern: HttpPattern) -> tuple[Any, ExpectedMultimap]:
    if not isinstance(pattern.path, str):
        return pattern.path, pattern.query
    path, _, query = pattern.path.partition("?")
    in_path: ExpectedMultimap = {name: v[0] if len(v) == 1 else tuple(v) for name, v in fields_of(query).items()}
    return decoded_path(path), in_path | pattern.query


def request_check(pattern: HttpPattern) -> Check:
    (path, query), content, route = split_path(pattern), _content_check(pattern), route_of(pattern)

    def differences(seen: SeenRequest) -> Iterator[Deviation]:
        yield from WHOLE.differences(pattern.method, seen.method, "method")
        if not (route and route.fullmatch(seen.plain_path)):
            yield from _path_differences(path, seen)
        if query:
            yield from multimap_differences(query, seen.query, "query", any_case=False)
        yield from content(seen)

    return differences


def for_templates(seen: SeenRequest, pattern: HttpPattern) -> dict[str, Any]:
    """`request`, in the answer of the fixture that has this pattern."""
    found = (route := route_of(pattern)) and route.fullmatch(seen.plain_path)
    segments = zip(_PARAMETER.findall(str(pattern.path)), found.groups(), strict=False) if found else ()
    names = {name.decode(errors="backslashreplace") for name, _ in seen.raw_headers}
    return {
        "method": seen.method,
        "path": unquote(seen.path),
        "params": {name: text.replace("%2F", "/") for name, text in segments},
        "query": singly(seen.query),
        "headers": singly(seen.headers | {name: seen.headers[name.lower()] for name in names}),
        "body": seen.text if seen.payload is UNSET else seen.payload,
        "form": singly(seen.form() or {}),
    }
