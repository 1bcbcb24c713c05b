"""The headers and body of a request or a fixture's answer, as they were written."""

from urllib.parse import urlencode

from msgspec import UNSET

from harness.matching.json import encode
from harness.model.errors import RunError
from harness.model.wire import HttpContent, pairs
from harness.protocols.http.message import FORM, charset_of


def in_charset(text: str, headers: list[tuple[str, str]]) -> bytes:
    charset = charset_of(next((value for name, value in headers if name.lower() == "content-type"), ""))
    try:
        return text.encode(charset)
    except (LookupError, UnicodeError) as error:
        raise RunError(f"the body cannot be written in {charset}, which its Content-Type declares: {error}") from None


def outgoing(content: HttpContent) -> tuple[list[tuple[str, str]], bytes | None]:
    headers = pairs(content.headers)
    declared = next((value for name, value in headers if name.lower() == "content-type"), None)
    if content.text is not None:
        text, kind = content.text, "text/plain; charset=utf-8"
    elif content.form is not None:
        text, kind = urlencode(pairs(content.form), encoding=charset_of(declared or "")), FORM
    elif content.body is not UNSET:
        text, kind = (
            content.body if isinstance(content.body, str) else encode(content.body).decode(),
            "application/json",
        )
    else:
        return headers, None
    return headers if declared else [*headers, ("Content-Type", kind)], in_charset(text, headers)
