"""HTTP for the runner."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

from harness.matching.compare import WHOLE
from harness.model.base import Address
from harness.model.resources import Service
from harness.model.wire import HttpExpect, HttpPattern, HttpRequest, pairs
from harness.protocols.driver import Check, Driver
from harness.protocols.http import checks
from harness.protocols.http.client import Cookies, HttpClient
from harness.protocols.http.message import SeenResponse
from harness.protocols.http.outgoing import outgoing
from harness.protocols.journal import EXECUTION_HEADER, with_defaults
from harness.system.listener import Listener


class HttpDriver(Driver):
    async def prepare(self) -> None:
        context = self.surroundings
        self._client = HttpClient(context.addresses, context.credentials, context.authority)
        self._cookies: defaultdict[str, Cookies] = defaultdict(Cookies)

    def boundary(self, service: Service) -> Listener:
        from harness.protocols.http.mock import HttpMock
        from harness.protocols.http.proxy import http_proxy

        return (
            HttpMock(service, self.surroundings) if service.mode == "mocked" else http_proxy(service, self.surroundings)
        )

    @cached_property
    def _defaults(self) -> dict[Address, list[tuple[str, str]]]:
        services = self.surroundings.plan.services
        return {s.offered_at: pairs(s.request_defaults.headers) for s in services if s.request_defaults.headers}

    async def send(self, request: HttpRequest, expect: HttpExpect, tags: dict[str, str]) -> SeenResponse:
        headers, body = outgoing(request)
        if self._defaults:
            with suppress(ValueError):
                url = urlsplit(request.url)
                address = Address(url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
                headers = with_defaults(headers, self._defaults.get(address, ()))
        headers = with_defaults(headers, tags.items())
        follow = not _expects_redirect(expect)
        return await self._client.send(
            request.method,
            request.url,
            headers,
            body,
            pairs(request.query),
            follow=follow,
            cookies=self._cookies[tags[EXECUTION_HEADER]],
            tls=request.tls,
            events=len(expect.events or ()),
        )

    def response_check(self, request: HttpRequest, expect: HttpExpect) -> Check:
        return checks.response_check(expect)

    def call_check(self, service: Service, pattern: HttpPattern) -> Check:
        return checks.request_check(pattern)

    async def close(self) -> None:
        await self._client.close()


def _expects_redirect(expect: HttpExpect) -> bool:
    if isinstance(expect.status, int):
        return 300 <= expect.status < 400
    return not WHOLE.matches(expect.status, 200) and any(WHOLE.matches(expect.status, code) for code in range(300, 309))
