"""http: a request for each event."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any
from urllib.parse import quote

from harness.matching.json import encode
from harness.model.base import Model, Text, plural
from harness.model.wire import Method, Multimap, check_headers, check_url, pairs
from harness.model.workload import EmitTarget, PerEvent, Send
from harness.system.waiting import retrying
from harness.templates.columns import Columns, for_each
from harness.workload.events import Events
from harness.workload.run import WorkloadRun


class EventRequest(Model, frozen=True):
    url: Annotated[Text, PerEvent]
    method: Method | None = None
    headers: Annotated[Multimap, PerEvent] = {}
    body: Annotated[Any, PerEvent] = None

    def __post_init__(self) -> None:
        check_url(self.url, "url")
        check_headers(self.headers, "headers")


class HttpTarget(EmitTarget, frozen=True):
    largest_batch = 1
    imports = ("aiohttp",)
    http: EventRequest

    def route(self) -> tuple[str, ...]:
        return self.http.url.split("://")[-1].partition("/")[0], self.http.url

    @asynccontextmanager
    async def open(self, workload: WorkloadRun, notes: list[str]) -> AsyncIterator[Send]:
        from harness.protocols.driver import Unreachable
        from harness.protocols.http.client import HttpClient
        from harness.protocols.http.outgoing import in_charset
        from harness.protocols.journal import with_defaults

        request, client = self.http, HttpClient(workload.context.addresses, workload.context.credentials)
        method = request.method or ("GET" if request.body is None else "POST")
        refusals: Counter[int] = Counter()

        async def send(events: Events) -> None:
            quoted: Columns = {
                name: [quote(v, safe=":") if isinstance(v, str) else v for v in values]
                for name, values in events.columns.items()
            }
            url = for_each(request.url, quoted, events.shared)[0]
            headers = [(name, str(events.render(value)[0])) for name, value in pairs(request.headers)]
            body, kind = events.json[0] if method in ("POST", "PUT", "PATCH") else None, "application/json"
            if request.body is not None:
                content = events.render(request.body)[0]
                body = in_charset(content, headers) if isinstance(content, str) else encode(content)
                kind = "text/plain; charset=utf-8" if isinstance(content, str) else kind
            if body is not None:
                headers = with_defaults(headers, [("Content-Type", kind)])
            response = await retrying(
                lambda: client.send(method, url, headers, body, follow=False), Unreachable, workload.deadline
            )
            if response.status >= 400:
                refusals[response.status] += 1

        try:
            yield send
        finally:
            await client.close()
            notes += [f"{plural(n, 'emitted request')} got the status {status}" for status, n in refusals.items()]
