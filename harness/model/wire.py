"""What Environment and Test files say under `http` and `exec`, and what the protocols share."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import UNSET, Meta

from harness.model.base import Address, Command, File, Invalid, Model, Text, Variable, one_of
from harness.model.template import is_template

Matcher = Annotated[dict[str, Any], Meta(extra={"matcher": True})]
Json = Annotated[Any, Meta(extra={"json": True}, description="Text that holds JSON, or a mapping or list.")]
ExpectedJson = Annotated[Any, Meta(extra={"json": True, "expected": True})]
Multimap = dict[str, str | tuple[str, ...]]
ExpectedMultimap = dict[str, str | Matcher | tuple[str | Matcher, ...]]
Method = Literal["GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "HEAD"]
HttpStatus = Annotated[int, Meta(ge=100, le=599)]
UrlPath = Annotated[str, Meta(pattern="^/", description="a path that starts with /")]


def pairs(multimap: Multimap) -> list[tuple[str, str]]:
    return [(name, v) for name, values in multimap.items() for v in ([values] if isinstance(values, str) else values)]


def check_url(url: str, field: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable and not is_template(url):
        raise Invalid(f"'{url}' is not an http or https URL", field)


def check_address(text: str, field: str) -> None:
    if not is_template(text):
        Address.parse(text, field)


def check_headers(headers: Multimap, field: str) -> None:
    for name, value in pairs(headers):
        if is_template(name) or is_template(value):
            continue
        if not re.fullmatch(r"[!#-'*+.0-9A-Z^-z|~-]+", name) or re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise Invalid(f"'{name}' cannot be sent: its name must be one word, and its value one line", field, name)


class FilePart(Model, frozen=True):
    file: File
    filename: Text | None = None
    content_type: Text | None = None


class Tls(Model, frozen=True):
    ca_file: File | None = None
    insecure: Literal[True] | None = None

    def __post_init__(self) -> None:
        one_of(self, "ca_file", "insecure")


class ExpectedEvent(Model, frozen=True):
    """A server-sent event. A mapping or a list under `data` is compared with the data as JSON."""

    event: str | Matcher | None = None
    id: str | Matcher | None = None
    data: Annotated[Any, Meta(extra={"expected": True})] = UNSET


class HttpContent(Model, frozen=True, kw_only=True):
    headers: Multimap = {}
    body: Json = UNSET
    text: str | None = None
    form: Multimap | None = None
    multipart: dict[str, str | FilePart | tuple[str | FilePart, ...]] | None = None
    body_file: File | None = None

    def __post_init__(self) -> None:
        check_headers(self.headers, "headers")
        given = ["body"] * (self.body is not UNSET) + [
            key for key in ("text", "form", "multipart", "body_file") if getattr(self, key) is not None
        ]
        if given[1:]:
            raise Invalid(f"'{given[0]}' and '{given[1]}' exclude each other; keep one", given[1])


class HttpRequest(HttpContent, frozen=True):
    method: Method
    url: str
    query: Multimap = {}
    tls: Tls | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url(self.url, "url")


class HttpReply(HttpContent, frozen=True):
    status: HttpStatus


class ExpectedHttpContent(Model, frozen=True, kw_only=True):
    headers: ExpectedMultimap = {}
    body: ExpectedJson = UNSET
    body_contains: ExpectedJson = UNSET
    text: str | Matcher | None = None
    form: ExpectedMultimap = {}
    multipart: Annotated[dict[str, Any], Meta(extra={"parts": True})] = {}
    body_file: File | None = None


class HttpExpect(ExpectedHttpContent, frozen=True):
    status: HttpStatus | Matcher
    url: str | Matcher | None = None
    events: Annotated[tuple[ExpectedEvent, ...], Meta(min_length=1)] | None = None


class HttpPattern(ExpectedHttpContent, frozen=True):
    """A fixture's `when`, or an expected call."""

    method: Method | Matcher
    path: UrlPath | Matcher
    query: ExpectedMultimap = {}

    def __post_init__(self) -> None:
        if isinstance(self.path, dict) and "\\?" in str(self.path.get("$regex", "")):
            raise Invalid("a path has no query, so this pattern could never match; use 'query' for that part", "path")


class ExecRequest(Model, frozen=True):
    service: Text
    command: Command
    stdin: str | None = None
    env: dict[Variable, str] = {}
    user: Text | None = None


class ExecExpect(Model, frozen=True):
    exit_code: int | Matcher = 0
    stdout: str | Matcher | None = None
    stderr: str | Matcher | None = None
    body: ExpectedJson = UNSET
    body_contains: ExpectedJson = UNSET
