"""A request for each event."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote

from harness.families.context import Context
from harness.matching.json import encode
from harness.model.base import plural
from harness.model.wire import pairs
from harness.model.workload import HttpTarget
from harness.protocols.driver import Undelivered, Unreachable
from harness.protocols.http.client import HttpClient
from harness.protocols.journal import with_defaults
from harness.system.waiting import retrying, until
from harness.workload.events import Batch
from harness.workload.streams import Send
from harness.workload.templates import Columns, render


@asynccontextmanager
async def to_http(context: Context, target: HttpTarget) -> AsyncIterator[Send]:
    client = HttpClient(context.addresses)
    method = target.method or ("GET" if target.body is None else "POST")
    kind = "text/plain; charset=utf-8" if isinstance(target.body, str) else "application/json"
    refusals: Counter[int] = Counter()

    async def send(batch: Batch) -> None:
        """Batches are of one event."""
        quoted: Columns = {
            name: [quote(v, safe=":") if isinstance(v, str) else v for v in values]
            for name, values in batch.columns.items()
        }
        url = render(target.url, quoted, batch.env)[0]
        headers = [(name, str(batch.render(value)[0])) for name, value in pairs(target.headers)]
        body = batch.json[0] if method in ("POST", "PUT", "PATCH") else None
        if target.body is not None:
            content = batch.render(target.body)[0]
            body = content.encode() if isinstance(content, str) else encode(content)
        if body is not None:
            headers = with_defaults(headers, [("Content-Type", kind)])
        patience = context.scenario.layout.settings.settle.deadline
        response = await retrying(lambda: client.send(method, url, headers, body, follow=False), Unreachable, patience)
        if response.status >= 400:
            refusals[response.status] += 1

    try:
        yield send
    finally:
        await client.close()
        context.notes += [f"{plural(n, 'emitted request')} got the status {status}" for status, n in refusals.items()]


async def await_answer(context: Context, url: str, seconds: float) -> str | None:
    """Why the address never answered with a status below 400, if it did not."""
    client = HttpClient(context.addresses)
    last = "no response"

    async def answers() -> bool:
        nonlocal last
        try:
            status = (await client.send("GET", url, follow=False)).status
        except Undelivered as failure:
            last = str(failure)
            return False
        last = f"the status was {status}"
        return status < 400

    try:
        return None if await until(answers, seconds) else last
    finally:
        await client.close()
