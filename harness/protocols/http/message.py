"""HTTP requests and responses as they were seen."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from msgspec import UNSET

from harness.matching.json import NOT_JSON, decode_received
from harness.matching.multimap import Values, grouped
from harness.protocols.http.bodies import Undecodable, decompressed

RawHeaders = Iterable[tuple[bytes, bytes]]
FORM = "application/x-www-form-urlencoded"

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_ORIGIN = re.compile(r"https?://[^/?]*", re.IGNORECASE)
# A record shows only the start of a larger body, and its parsed form is not kept.
_LARGE_BODY = 64 << 10


def charset_of(content_type: str) -> str:
    return found[1] if (found := _CHARSET.search(content_type)) else "utf-8"


def decoded_path(written: str) -> str:
    """An escaped slash is no separator, so it stays as it is."""
    return "%2F".join(unquote(part, errors="backslashreplace") for part in re.split("%2[Ff]", written))


def fields_of(text: str, charset: str = "utf-8") -> Values:
    pairs = parse_qsl(text, keep_blank_values=True, encoding=charset, errors="backslashreplace")
    return grouped(pairs, any_case=False)


class Content(NamedTuple):
    """`problem` says why the text is not the whole of what was sent."""

    text: str
    payload: Any = UNSET
    problem: str | None = None


class Seen:
    """`body` is still growing until it `is_whole`."""

    is_whole = True
    _kept: Content | None = None

    def __init__(self, raw_headers: RawHeaders) -> None:
        self.raw_headers = raw_headers
        self.body = bytearray()

    @cached_property
    def headers(self) -> Values:
        return grouped(
            (name.decode(errors="backslashreplace"), value.decode(errors="backslashreplace"))
            for name, value in self.raw_headers
        )

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", [""])[0]

    def _plain(self) -> tuple[bytes, str | None]:
        try:
            return decompressed(bytes(self.body), self.headers.get("content-encoding", ())), None
        except Undecodable as error:
            return bytes(self.body), str(error)

    def plain_body(self) -> bytes:
        return self._plain()[0]

    def searchable_body(self) -> bytes:
        """For the names of Tests, which are ASCII. In UTF-16 they are other bytes."""
        return (
            self.plain_body()
            if charset_of(self.content_type).lower() == "utf-8"
            else self.text.encode(errors="replace")
        )

    def _text(self) -> Content:
        (plain, problem), charset = self._plain(), charset_of(self.content_type)
        try:
            text = plain.decode(charset)
        except UnicodeError:
            text = plain.decode(charset, "backslashreplace")
            return Content(text, UNSET, problem or f"the body is not text in {charset}")
        except LookupError:
            text, problem = plain.decode(errors="backslashreplace"), f"the character set {charset} is unknown"
        return Content(text.removeprefix("\ufeff"), UNSET, problem if self.is_whole else "the body did not come whole")

    def content(self) -> Content:
        content = self._kept or self._text()
        if not self._kept and not content.problem:
            with suppress(*NOT_JSON):
                content = content._replace(payload=decode_received(content.text))
        if self.is_whole and len(content.text) <= _LARGE_BODY:
            self._kept = content
        return content

    @property
    def text(self) -> str:
        return (self._kept or self._text()).text

    @property
    def payload(self) -> Any:
        return self.content().payload

    def form(self) -> Values | None:
        """The fields, if it says that it is a form. A file's is its content."""
        kind = self.content_type.lower()
        if kind.startswith(FORM) and not (content := self._text()).problem:
            return fields_of(content.text, charset_of(kind))
        if kind.startswith("multipart/form-data") and self.is_whole and not (plain := self._plain())[1]:
            return _parts_of(self.content_type, plain[0])
        return None

    def describe(self) -> dict[str, Any]:
        content = self._text() if len(self.body) > _LARGE_BODY else self.content()
        body = {"text": content.text} if content.payload is UNSET else {"body": content.payload}
        return {"headers": self.headers, **body, **({"unreadable": content.problem} if content.problem else {})}


def _parts_of(content_type: str, body: bytes) -> Values | None:
    from email.parser import BytesParser
    from email.policy import HTTP

    message = BytesParser(policy=HTTP).parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
    fields: list[tuple[str, str]] = []
    for part in message.iter_parts():
        content: Any = part.get_payload(decode=True) or b""
        with suppress(LookupError):
            text = content.decode(part.get_content_charset() or "utf-8", "backslashreplace")
            fields.append((str(part.get_param("name", "", "content-disposition")), text))
    return None if message.defects else grouped(fields, any_case=False)


class SeenRequest(Seen):
    """`path` is as it came, and `plain_path` as it is compared."""

    def __init__(self, method: str, target: str, raw_headers: RawHeaders) -> None:
        super().__init__(raw_headers)
        self.method = method
        self._target = target
        # A client that takes the boundary for its proxy sends a whole URL.
        origin = None if target.startswith("/") else _ORIGIN.match(target)
        path, _, self._query = (target[origin.end() :] if origin else target).partition("?")
        self.path = path or "/"
        self.plain_path = decoded_path(path) if "%" in path else self.path

    def head(self) -> bytes:
        return b" ".join([self._target.encode(errors="replace"), *(value for _, value in self.raw_headers)])

    @property
    def summary(self) -> str:
        return f"{self.method} {self.path}"[:300]

    @cached_property
    def query(self) -> Values:
        return fields_of(self._query)

    def describe(self) -> dict[str, Any]:
        return {"method": self.method, "path": self.path, "query": self.query, **super().describe()}


class Redirect(NamedTuple):
    """A response that led on to the request `method url`."""

    status: int
    method: str
    url: str
    set_a_cookie: bool

    def __str__(self) -> str:
        return f"{self.status} -> {self.method} {self.url}"


class SeenResponse(Seen):
    """`url` is that of the first request."""

    url = ""
    redirects: tuple[Redirect, ...] = ()

    def __init__(self, status: int, raw_headers: RawHeaders) -> None:
        super().__init__(raw_headers)
        self.status = status

    @property
    def summary(self) -> str:
        return str(self.status)

    @property
    def final_url(self) -> str:
        return self.redirects[-1].url if self.redirects else self.url

    def describe(self) -> dict[str, Any]:
        chain = {"redirects": list(map(str, self.redirects))} if self.redirects else {}
        return {**chain, "status": self.status, **super().describe()}
