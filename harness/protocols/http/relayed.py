"""A response that a proxy passed on unread. It is parsed only when someone looks."""

from contextlib import suppress
from typing import Any

import httptools

from harness.protocols.http.message import SeenResponse

_KEPT_BYTES = 32 << 10


class _Parsing:
    """The `on_` methods are the parser's callbacks."""

    def __init__(self, start: bytes) -> None:
        self._headers: list[tuple[bytes, bytes]] = []
        self.seen = SeenResponse(0, self._headers)
        parser = httptools.HttpResponseParser(self)
        with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
            parser.feed_data(start)
        self.seen.status = parser.get_status_code()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_body(self, piece: bytes) -> None:
        self.seen.body += piece


class RelayedResponse:
    def __init__(self) -> None:
        self._start = b""

    def keep(self, data: bytes) -> int:
        """Returns how many bytes it kept."""
        self._start += (kept := data[: _KEPT_BYTES - len(self._start)])
        return len(kept)

    @property
    def summary(self) -> str:
        return _Parsing(self._start).seen.summary

    @property
    def payload(self) -> Any:
        return _Parsing(self._start).seen.payload

    def describe(self) -> dict[str, Any]:
        return _Parsing(self._start).seen.describe()
