"""Sends HTTP requests, to names that only the run knows as well as to any other."""

import asyncio
import socket
from collections.abc import Sequence

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from harness.model.base import Address
from harness.model.errors import RunError
from harness.protocols.driver import Undelivered, Unreachable
from harness.protocols.http.bodies import MAX_HEADER_BYTES, TooLarge, read_into
from harness.protocols.http.message import SeenResponse
from harness.protocols.tls import Authority
from harness.system.addresses import Addresses

MAX_REDIRECTS = 10


class _Resolver(AbstractResolver):
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        target = await self._addresses.resolve(Address(host, port))
        found = await asyncio.get_running_loop().getaddrinfo(*target, type=socket.SOCK_STREAM)
        return [
            ResolveResult(hostname=host, host=str(place[0]), port=target.port, family=kind, proto=proto, flags=0)
            for kind, _, proto, _, place in found
        ]

    async def close(self) -> None:
        pass


async def _only_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp quietly repeats a GET whose connection drops, which would hide the drop and double the call."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError as error:
        cause = error.os_error
        why = "the name is unknown" if isinstance(cause, socket.gaierror) else cause.strerror or str(cause)
        raise Unreachable(f"cannot connect to {error.host}:{error.port}: {why}") from None
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise Undelivered("the connection was closed without a response") from None


class HttpClient:
    """Keeps no cookies, and leaves bodies compressed: `Seen` unpacks them within a limit."""

    def __init__(self, addresses: Addresses, authority: Authority | None = None) -> None:
        tls = authority.client_context() if authority else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=_Resolver(addresses), use_dns_cache=False, limit=0, ssl=tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            headers={"Accept-Encoding": "gzip"},
            skip_auto_headers=["Content-Type"],
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            middlewares=[_only_once],
        )

    async def send(
        self,
        method: str,
        url: str,
        headers: Sequence[tuple[str, str]] = (),
        body: bytes | None = None,
        query: Sequence[tuple[str, str]] = (),
        *,
        follow: bool = True,
    ) -> SeenResponse:
        try:
            async with self._session.request(
                method,
                url,
                params=query,
                headers=headers,
                data=body,
                allow_redirects=follow,
                max_redirects=MAX_REDIRECTS + 1,
            ) as response:
                seen = SeenResponse(response.status, response.raw_headers)
                await read_into(seen.body, response.content)
                return seen
        except aiohttp.TooManyRedirects:
            raise RunError(f"{method} {url} was redirected more than {MAX_REDIRECTS} times") from None
        except (TooLarge, ValueError) as error:
            raise RunError(
                f"{method} {url}: {'not a usable URL' if isinstance(error, aiohttp.InvalidURL) else error}"
            ) from None
        except Undelivered as error:
            raise type(error)(f"{method} {url}: {error}") from None
        except aiohttp.ClientError as error:
            raise Undelivered(f"{method} {url}: {error}") from None

    async def close(self) -> None:
        await self._session.close()
