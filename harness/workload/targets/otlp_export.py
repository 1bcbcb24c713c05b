"""Events as OTLP log records, sent as an exporter would: again, where the answer says to retry."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from harness.families.context import Context
from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.workload import Send
from harness.protocols.driver import Undelivered
from harness.sinks.otlp_rows import LOGS
from harness.system.waiting import retrying
from harness.workload.events import Events

_RETRYABLE_HTTP = (429, 502, 503, 504)
_RETRYABLE_GRPC = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")


def _fill(target: Any, value: Any) -> None:
    if isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        target.int_value = value
    elif isinstance(value, float | Decimal):
        target.double_value = float(value)
    elif isinstance(value, dict):
        target.kvlist_value.SetInParent()
        for key, item in value.items():
            _fill(target.kvlist_value.values.add(key=key).value, item)
    elif isinstance(value, list):
        target.array_value.SetInParent()
        for item in value:
            _fill(target.array_value.values.add(), item)
    elif value is not None:
        target.string_value = str(value)


def _request(events: Events) -> bytes:
    request, now = ExportLogsServiceRequest(), time.time_ns()
    records = request.resource_logs.add().scope_logs.add().log_records
    for row in events.rows:
        record = records.add(time_unix_nano=now)
        for key, value in row.items():
            _fill(record.body if key == "message" else record.attributes.add(key=key).value, value)
    return request.SerializeToString()


def _sender(context: Context, export: Callable[[bytes], Awaitable[None]]) -> Send:
    async def send(events: Events) -> None:
        body = _request(events)
        await retrying(lambda: export(body), Undelivered, context.scenario.layout.settings.settle.deadline)

    return send


@asynccontextmanager
async def over_http(context: Context, endpoint: str) -> AsyncIterator[Send]:
    from harness.protocols.http.client import HttpClient

    client = HttpClient(context.addresses, context.credentials)
    url = (endpoint if "://" in endpoint else f"http://{endpoint}").rstrip("/").removesuffix(LOGS.path) + LOGS.path

    async def export(body: bytes) -> None:
        status = (await client.send("POST", url, [("Content-Type", "application/x-protobuf")], body)).status
        if status != 200:
            raise (Undelivered if status in _RETRYABLE_HTTP else RunError)(f"{url} answered {status}")

    try:
        yield _sender(context, export)
    finally:
        await client.close()


@asynccontextmanager
async def over_grpc(context: Context, endpoint: str) -> AsyncIterator[Send]:
    from harness.protocols.grpc.server import Channels, grpc

    channels, name = Channels(), Address.parse(endpoint.rpartition("://")[2].rstrip("/"))

    async def export(body: bytes) -> None:
        try:
            channel: Any = channels.to(await context.addresses.resolve(name), name)
            await channel.unary_unary(LOGS.method)(body)
        except OSError as error:
            raise Undelivered(f"cannot connect to {name}: {error}") from None
        except grpc.aio.AioRpcError as error:
            failure = Undelivered if error.code().name in _RETRYABLE_GRPC else RunError
            raise failure(f"{name} answered {error.code().name}: {error.details()}") from None

    try:
        yield _sender(context, export)
    finally:
        await channels.close()
