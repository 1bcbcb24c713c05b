"""The headers and body of a request or a fixture's answer, as they were written."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from msgspec import UNSET

from harness.matching.json import encode
from harness.model.errors import RunError
from harness.model.wire import FilePart, HttpContent, pairs
from harness.protocols.http.message import FORM, charset_of


def in_charset(text: str, headers: list[tuple[str, str]]) -> bytes:
    charset = charset_of(next((value for name, value in headers if name.lower() == "content-type"), ""))
    try:
        return text.encode(charset)
    except (LookupError, UnicodeError) as error:
        raise RunError(f"the body cannot be written in {charset}, which its Content-Type declares: {error}") from None


def _kind_of(file: str) -> str:
    from mimetypes import guess_type

    kind, compression = guess_type(file)
    return kind if kind and not compression else "application/octet-stream"


def _quoted(name: str) -> str:
    """As browsers write the name of a part."""
    return '"' + name.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A") + '"'


def _multipart(parts: Mapping[str, Any], boundary: str) -> Iterator[bytes]:
    for name, given in parts.items():
        for part in given if isinstance(given, tuple) else [given]:
            head = f"--{boundary}\r\nContent-Disposition: form-data; name={_quoted(name)}"
            if isinstance(part, FilePart):
                kind = " ".join((part.content_type or _kind_of(part.file)).split())
                head += f"; filename={_quoted(part.filename or Path(part.file).name)}\r\nContent-Type: {kind}"
            content = Path(part.file).read_bytes() if isinstance(part, FilePart) else part.encode()
            yield from (f"{head}\r\n\r\n".encode(), content, b"\r\n")
    yield f"--{boundary}--\r\n".encode()


def outgoing(content: HttpContent) -> tuple[list[tuple[str, str]], bytes | None]:
    headers = pairs(content.headers)
    declared = next((value for name, value in headers if name.lower() == "content-type"), None)
    if content.multipart is not None:
        boundary = os.urandom(16).hex()
        others = [header for header in headers if header[0].lower() != "content-type"]
        kind = f"{(declared or 'multipart/form-data').partition(';')[0]}; boundary={boundary}"
        return [*others, ("Content-Type", kind)], b"".join(_multipart(content.multipart, boundary))
    if content.body_file is not None:
        kind = _kind_of(content.body_file)
        return headers if declared else [*headers, ("Content-Type", kind)], Path(content.body_file).read_bytes()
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
