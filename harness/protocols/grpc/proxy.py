"""A real gRPC service, behind a proxy that records its calls. Every call passes as a two-way stream of bytes."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any

from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.grpc import GRPC_CODES
from harness.model.resources import Service
from harness.protocols.calls import MAX_BYTES, Call
from harness.protocols.driver import ProtocolContext
from harness.protocols.grpc.calls import SeenRequest, SeenResponse, record, record_message
from harness.protocols.grpc.schema import Schema
from harness.protocols.grpc.server import REFLECTION, Channels, grpc, send_all


class GrpcProxy:
    def __init__(self, service: Service, schema: Schema, surroundings: ProtocolContext, channels: Channels) -> None:
        self._id = service.id
        self._target = Address.parse(service.grpc_target or "")
        self._schema = schema
        self._surroundings = surroundings
        self._channels = channels

    def handler_for(self, path: str) -> Any:
        return grpc.stream_stream_rpc_method_handler(partial(self._relay, path))

    async def _relay(self, path: str, requests: AsyncIterator[bytes], context: Any) -> None:
        metadata = context.invocation_metadata()
        seen = SeenRequest(self._schema, path, metadata, [])
        call = None if path.startswith(REFLECTION) else record(self._surroundings.journal, self._id, seen, metadata)
        pending: asyncio.Queue[bytes | None] = asyncio.Queue(64)
        # Read at once and apart from the target, so that a call is on record even if nothing takes it.
        receiving = asyncio.create_task(self._receive(requests, call, seen, pending))
        replies: list[bytes] = []
        try:
            code, details, trailers = await self._exchange(path, metadata, pending, replies, context)
            # What was on its way still counts, though nothing takes it.
            await asyncio.wait([receiving], timeout=0.1)
        finally:
            receiving.cancel()
        if call:
            call.outcome = GRPC_CODES[code.value[0]] + (f": {details}" if details else "")
            call.response = SeenResponse(
                lambda: self._schema.method(path), code.value[0], details, (), trailers, replies
            )
            call.answered_at = time.time()
        if code != grpc.StatusCode.OK:
            await context.abort(code, details, trailers)
        context.set_trailing_metadata(trailers)

    async def _receive(
        self, requests: AsyncIterator[bytes], call: Call | None, seen: SeenRequest, pending: asyncio.Queue[bytes | None]
    ) -> None:
        async for request in requests:
            if call:
                record_message(self._surroundings.journal, call, seen, request)
            await pending.put(request)
        await pending.put(None)

    async def _exchange(
        self, path: str, metadata: Any, pending: asyncio.Queue[bytes | None], replies: list[bytes], context: Any
    ) -> tuple[Any, str, tuple[Any, ...]]:
        try:
            address = await self._surroundings.addresses.resolve(self._target, behind_boundary=True)
        except (OSError, RunError) as error:
            return grpc.StatusCode.UNAVAILABLE, f"{self._id} cannot reach {self._target}: {error}", ()
        method: Any = self._channels.to(address, self._target).stream_stream(path)
        upstream = method(metadata=tuple(metadata), timeout=context.time_remaining())
        forwarding = asyncio.create_task(send_all(upstream, pending.get))
        try:
            with suppress(grpc.aio.AioRpcError):
                if headers := tuple(await upstream.initial_metadata()):
                    await context.send_initial_metadata(headers)
                async for response in upstream:
                    log = self._surroundings.journal.log
                    if log.body_bytes < MAX_BYTES // 2:
                        replies.append(response)
                        log.body_bytes += len(response)
                    await context.write(response)
            return await upstream.code(), await upstream.details(), tuple(await upstream.trailing_metadata())
        finally:
            forwarding.cancel()
            upstream.cancel()
