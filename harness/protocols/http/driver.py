"""HTTP for the runner."""

from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

from harness.matching.compare import WHOLE
from harness.model.base import Address
from harness.model.resources import Service
from harness.model.wire import HttpExpect, HttpPattern, HttpRequest, pairs
from harness.protocols.driver import Check, Driver
from harness.protocols.http import message
from harness.protocols.http.client import HttpClient
from harness.protocols.journal import with_defaults
from harness.system.listener import Listener


class HttpDriver(Driver):
    async def prepare(self) -> None:
        self._client = HttpClient(self.surroundings.addresses, self.surroundings.authority)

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

    async def send(self, request: HttpRequest, expect: HttpExpect, tags: dict[str, str]) -> message.SeenResponse:
        headers, body = message.outgoing(request)
        if self._defaults:
            with suppress(ValueError):
                url = urlsplit(request.url)
                address = Address(url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
                headers = with_defaults(headers, self._defaults.get(address, ()))
        headers = with_defaults(headers, tags.items())
        follow = not _expects_redirect(expect)
        return await self._client.send(request.method, request.url, headers, body, pairs(request.query), follow=follow)

    def response_check(self, request: HttpRequest, expect: HttpExpect) -> Check:
        return message.response_check(expect)

    def call_check(self, service: Service, pattern: HttpPattern) -> Check:
        return message.request_check(pattern)

    async def close(self) -> None:
        await self._client.close()


def _expects_redirect(expect: HttpExpect) -> bool:
    if isinstance(expect.status, int):
        return 300 <= expect.status < 400
    return not WHOLE.matches(expect.status, 200) and any(WHOLE.matches(expect.status, code) for code in range(300, 309))
