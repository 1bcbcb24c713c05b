"""gRPC servers and channels that carry raw bytes."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from harness.model.base import Address
from harness.system.listener import cannot_listen

# gRPC reads these as it loads. Our children exec at once, so its fork handlers could only get in the way.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
import grpc

__all__ = ["REFLECTION", "STATUS_CODES", "Channels", "GrpcServer", "grpc", "send_all"]

REFLECTION = "/grpc.reflection."
STATUS_CODES: dict[int, grpc.StatusCode] = {code.value[0]: code for code in grpc.StatusCode}
_SIZES = [("grpc.max_receive_message_length", 64 << 20), ("grpc.max_metadata_size", 1 << 20)]
# By default a second server would share a taken port, and get half of its calls.
_SERVER_OPTIONS = [*_SIZES, ("grpc.so_reuseport", 0), ("grpc.http2.max_ping_strikes", 0)]
_CHANNEL_OPTIONS = [
    *_SIZES,
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
]


class _Dispatch(grpc.GenericRpcHandler):
    def __init__(self, handler_for: Callable[[str], Any]) -> None:
        self._handler_for = handler_for

    def service(self, handler_call_details: Any) -> Any:
        return self._handler_for(handler_call_details.method)


class GrpcServer:
    """`handler_for` is given a method as /package.Service/Method."""

    def __init__(self, handler_for: Callable[[str], Any]) -> None:
        self.server = grpc.aio.server(handlers=[_Dispatch(handler_for)], options=_SERVER_OPTIONS)

    async def start(self, binds: Sequence[Address]) -> list[Address]:
        bound = []
        for address in binds:
            try:
                port = self.server.add_insecure_port(str(address))
            except RuntimeError:
                raise cannot_listen(address, "the address is in use, or is not this machine's") from None
            bound.append(Address(address.host, port))
        await self.server.start()
        return bound

    async def stop(self) -> None:
        await self.server.stop(None)


async def send_all(call: Any, next_message: Callable[[], Awaitable[bytes | None]]) -> None:
    """Up to the first None. A server may answer before it has read them, and its status is then the outcome."""
    # Beneath `write`, which would put Internal in place of that status.
    with suppress(grpc.aio.BaseError, asyncio.InvalidStateError):
        await call.wait_for_connection()
        while (message := await next_message()) is not None and not call.done():
            await call._cython_call.send_serialized_message(message)
        await call.done_writing()


class Channels:
    def __init__(self) -> None:
        self._open: dict[Address, grpc.aio.Channel] = {}

    def to(self, address: Address, name: Address, trusting: bytes | None = None) -> grpc.aio.Channel:
        channel = self._open.get(address)
        # One that has failed would go on failing through its back-off, though the server may be back.
        if channel is None or channel.get_state() == grpc.ChannelConnectivity.TRANSIENT_FAILURE:
            options = [*_CHANNEL_OPTIONS, ("grpc.default_authority", str(name))]
            if trusting:
                channel = grpc.aio.secure_channel(str(address), grpc.ssl_channel_credentials(trusting), options)
            else:
                channel = grpc.aio.insecure_channel(str(address), options)
            self._open[address] = channel
        return channel

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].close(None)
