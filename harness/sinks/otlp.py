"""The otlp-http and otlp-grpc sinks."""

from functools import partial
from typing import Any

from aiohttp import web
from google.protobuf.json_format import ParseError
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import StringValue

from harness.matching.json import NOT_JSON
from harness.protocols.grpc.server import GrpcServer, grpc
from harness.sinks.capture import Capture
from harness.sinks.http import HttpSink
from harness.sinks.otlp_rows import SIGNALS, Signal

_PROTOBUF = "application/x-protobuf"
_JSON = "application/json"


class OtlpHttpSink(HttpSink):
    def accept(self, request: web.BaseRequest, body: bytes) -> web.Response:
        signal = next((signal for signal in SIGNALS if signal.path == request.path), None)
        if signal is None:
            return self.reject(request, 404, f"{request.path} is not /v1/logs, /v1/traces or /v1/metrics")
        if request.content_type not in (_PROTOBUF, _JSON):
            return self.reject(request, 415, f"the content type {request.content_type} is not {_PROTOBUF} or {_JSON}")
        is_json = request.content_type == _JSON
        try:
            self.capture.add(signal.lines(body, is_json=is_json))
        except (*NOT_JSON, DecodeError, ParseError, ValueError, TypeError) as error:
            return self.reject(request, 400, f"not an OTLP request: {error}")
        return web.Response(body=b"{}" if is_json else b"", content_type=request.content_type)

    def refusal(self, request: web.BaseRequest, status: int, why: str) -> web.Response:
        if request.content_type != _PROTOBUF:
            return super().refusal(request, status, why)
        # A google.rpc.Status with only its message, which is text in field 2 where StringValue has it in field 1.
        message = b"\x12" + StringValue(value=why).SerializeToString()[1:]
        return web.Response(status=status, body=message, content_type=_PROTOBUF)


class OtlpGrpcSink(GrpcServer):
    def __init__(self, capture: Capture) -> None:
        handlers: dict[str, Any] = {
            s.method: grpc.unary_unary_rpc_method_handler(partial(self._export, s)) for s in SIGNALS
        }
        super().__init__(handlers.get)
        self._capture = capture
        self._down = False

    async def set_outage(self, down: bool) -> None:
        self._down = down

    async def _export(self, signal: Signal, request: bytes, context: Any) -> bytes:
        if self._down:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the sink has an outage")
        try:
            self._capture.add(signal.lines(request))
        except DecodeError:
            self._capture.add([b"(rejected with INVALID_ARGUMENT: not an OTLP request)"])
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "not an OTLP request")
        return b""
