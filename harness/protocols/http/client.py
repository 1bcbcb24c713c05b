"""Sends HTTP requests as they were written, to names that only the run knows as well as to any other."""

import asyncio
import socket
import ssl
import string
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any
from urllib.parse import quote, urlencode, urljoin, urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.wire import Tls
from harness.protocols.driver import ANSWER_BY, Undelivered, Unreachable
from harness.protocols.http.bodies import MAX_BODY_BYTES, MAX_HEADER_BYTES, TooLarge, read_into
from harness.protocols.http.events import events_in
from harness.protocols.http.message import Redirect, SeenResponse
from harness.protocols.journal import with_defaults
from harness.protocols.tls import Authority
from harness.store.credentials import Credentials
from harness.system.addresses import Addresses

MAX_REDIRECTS = 10
Headers = Sequence[tuple[str, str]]

_REDIRECTS = (301, 302, 303, 307, 308)
_FOR_EVENTS = (("Accept", "text/event-stream"), ("Accept-Encoding", "identity"))
_FOR_ONE_ORIGIN = ("authorization", "proxy-authorization", "cookie", "host")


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


class _Connector(aiohttp.TCPConnector):
    """Its base asks no resolver about an IP address, and a host port may have moved."""

    async def _resolve_host(self, host: str, port: int, traces: Any = None) -> list[ResolveResult]:
        return await self._resolver.resolve(host, port)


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


@cache
def _trust(tls: Tls) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=tls.ca_file) if tls.ca_file else False
    except ssl.SSLError as error:
        raise RunError(f"{tls.ca_file} holds no certificate in PEM: {error.reason}") from None


async def _read_events(body: bytearray, response: aiohttp.ClientResponse, count: int) -> None:
    """Too few events are the system's failure, so this ends a moment before the request's time limit."""
    limit = ANSWER_BY.get()
    with suppress(TimeoutError):
        async with asyncio.timeout_at(limit and limit - 0.02):
            while piece := await response.content.readany():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    raise TooLarge
                if (b"\n" in piece or b"\r" in piece) and sum(1 for _ in events_in(bytes(body))) >= count:
                    break
    response.close()


def _as_written(url: str, query: Headers = ()) -> URL:
    """Only what cannot stand in a request line is escaped."""
    parts = urlsplit(url)
    origin = URL(f"{parts.scheme}://{parts.netloc}")
    asked = "&".join(filter(None, [parts.query, urlencode(query) if query else ""]))
    target = quote((parts.path or "/") + (f"?{asked}" if asked else ""), string.punctuation, errors="surrogateescape")
    return URL(f"{origin.scheme}://{origin.raw_authority}{target}", encoded=True)


class Cookies:
    """One Test's. Most Tests never get one, so the jar is made only when it is needed."""

    def __init__(self) -> None:
        self._jar: aiohttp.CookieJar | None = None

    def keep(self, set_cookie: Sequence[str], url: URL) -> None:
        # Without `unsafe`, it would refuse the cookies of an IP address.
        self._jar = self._jar if self._jar is not None else aiohttp.CookieJar(unsafe=True, quote_cookie=False)
        self._jar.update_cookies_from_headers(set_cookie, url)

    def header(self, url: URL) -> Headers:
        cookies = self._jar.filter_cookies(url).values() if self._jar else ()
        return [("Cookie", "; ".join(f"{one.key}={one.coded_value}" for one in cookies))] if cookies else []


class HttpClient:
    """It leaves bodies compressed: `Seen` unpacks them within a limit."""

    def __init__(self, addresses: Addresses, credentials: Credentials, authority: Authority | None = None) -> None:
        self._credentials = credentials
        tls = authority.client_context() if authority else True
        self._session = aiohttp.ClientSession(
            connector=_Connector(resolver=_Resolver(addresses), use_dns_cache=False, limit=0, ssl=tls),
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
        headers: Headers = (),
        body: bytes | None = None,
        query: Headers = (),
        *,
        follow: bool = True,
        cookies: Cookies | None = None,
        tls: Tls | None = None,
        events: int = 0,
    ) -> SeenResponse:
        """With `events`, the response is a stream that is closed after that many."""
        exchange = partial(self._exchange, _trust(tls) if tls else True, events)
        try:
            return await self._follow(
                exchange, method, _as_written(url, query), headers, body, follow, cookies or Cookies()
            )
        except (TooLarge, ValueError) as error:
            why = "not a usable URL" if isinstance(error, aiohttp.InvalidURL) else error
            raise RunError(f"{method} {url}: {why}") from None
        except RunError as error:
            raise error.prefixed(f"{method} {url}") from None
        except aiohttp.ClientError as error:
            raise Undelivered(f"{method} {url}: {error}") from None

    async def _follow(
        self,
        exchange: Callable[..., Awaitable[SeenResponse]],
        method: str,
        url: URL,
        headers: Headers,
        body: bytes | None,
        follow: bool,
        cookies: Cookies,
    ) -> SeenResponse:
        first, redirects = str(url), list[Redirect]()
        while len(redirects) <= MAX_REDIRECTS:
            seen = await exchange(method, url, with_defaults(list(headers), cookies.header(url)), body)
            if set_cookie := seen.headers.get("set-cookie", ()):
                cookies.keep(set_cookie, url)
            if not follow or seen.status not in _REDIRECTS or "location" not in seen.headers:
                seen.url, seen.redirects = first, tuple(redirects)
                return seen
            left, url = url, _as_written(urljoin(str(url), seen.headers["location"][0]))
            if (seen.status == 303 and method != "HEAD") or (seen.status < 303 and method == "POST"):
                method, body = "GET", None
                headers = [header for header in headers if not header[0].lower().startswith("content-")]
            if url.origin() != left.origin():
                headers = [header for header in headers if header[0].lower() not in _FOR_ONE_ORIGIN]
            redirects.append(Redirect(seen.status, method, str(url), bool(set_cookie)))
        raise RunError(f"it was redirected more than {MAX_REDIRECTS} times")

    async def _exchange(
        self, trust: ssl.SSLContext | bool, events: int, method: str, url: URL, headers: Headers, body: bytes | None
    ) -> SeenResponse:
        self._credentials.learn_request(str(url), headers)
        headers = with_defaults(list(headers), _FOR_EVENTS) if events else headers
        async with self._session.request(
            method, url, headers=headers, data=body, allow_redirects=False, ssl=trust
        ) as response:
            seen = SeenResponse(response.status, response.raw_headers)
            self._credentials.learn_named(seen.headers)
            await (_read_events(seen.body, response, events) if events else read_into(seen.body, response.content))
            return seen

    async def close(self) -> None:
        await self._session.close()
