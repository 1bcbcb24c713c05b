"""The http-json sink: an object, an array or NDJSON in each request."""

import codecs
from codecs import BOM_UTF8

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from harness.matching.json import NOT_JSON
from harness.protocols.http.bodies import TooLarge, Undecodable, UnknownEncoding, decompressed
from harness.protocols.http.server import HttpServer, receive_body
from harness.sinks.capture import Capture


class HttpSink(HttpServer):
    """What any sink over HTTP does before it looks at a body. A rejected body leaves a malformed line."""

    def __init__(self, capture: Capture) -> None:
        super().__init__(self._handle, None, lambda what: capture.add([f"(the sink got {what})".encode()]))
        self.capture = capture
        self._down = False

    async def set_outage(self, down: bool) -> None:
        self._down = down

    def accept(self, request: web.BaseRequest, body: bytes) -> web.Response:
        raise NotImplementedError

    def refusal(self, request: web.BaseRequest, status: int, why: str) -> web.Response:
        return web.json_response({"message": why}, status=status)

    def reject(self, request: web.BaseRequest, status: int, why: str) -> web.Response:
        self.capture.add([f"(rejected with {status}: {' '.join(why.split())[:300]})".encode(errors="replace")])
        return self.refusal(request, status, why)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        received = bytearray()
        try:
            await receive_body(request, received)
            if self._down:
                return self.refusal(request, 503, "the sink has an outage")
            if request.method in ("GET", "HEAD"):
                return web.json_response({})
            return self.accept(request, decompressed(bytes(received), request.headers.getall("Content-Encoding", ())))
        except (TooLarge, UnknownEncoding) as error:
            self.capture.fail(str(error))
            return self.refusal(request, 413 if isinstance(error, TooLarge) else 415, str(error))
        except Undecodable as error:
            return self.reject(request, 400, str(error))
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            self.capture.add_fragment(bytes(received))
            return self.refusal(request, 400, "the body ended early")


class HttpJsonSink(HttpSink):
    def accept(self, request: web.BaseRequest, body: bytes) -> web.Response:
        try:
            is_utf8 = codecs.lookup(request.charset or "utf-8").name == "utf-8"
            body = (body if is_utf8 else body.decode(request.charset or "").encode()).removeprefix(BOM_UTF8).strip()
        except (LookupError, UnicodeError) as error:
            return self.reject(request, 415, f"the body is not text in {request.charset}: {error}")
        try:
            is_array = body.startswith(b"[")
            msgspec.json.decode(body, type=msgspec.Raw)
        except NOT_JSON:
            self.capture.add(body.split(b"\n") if body else [])
        else:
            # In valid JSON a line break is only ever spacing.
            flat = body.replace(b"\n", b" ")
            self.capture.add(msgspec.json.decode(flat, type=list[msgspec.Raw]) if is_array else [flat])
        return web.json_response({})
