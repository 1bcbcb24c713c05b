"""wait: until rows have arrived, a log has a line, or an address answers."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack, closing

from harness.evidence.follow import Follower
from harness.matching.patterns import check_regex, search
from harness.model.base import Duration, Model, Positive, Text, format_duration, one_of
from harness.model.errors import RunError, Unmet
from harness.model.template import is_template
from harness.model.wire import check_url
from harness.model.workload import WorkloadStep, check_in_results
from harness.system.processes import tail_of
from harness.system.state import new_id
from harness.system.waiting import settle, until
from harness.workload.run import WorkloadRun


class LogLine(Model, frozen=True):
    pattern: Text
    service: Text | None = None
    file: Text | None = None

    def __post_init__(self) -> None:
        one_of(self, "service", "file")
        check_in_results(self.file, self.service)
        if not is_template(self.pattern):
            check_regex(self.pattern, "pattern")


class Awaited(Model, frozen=True):
    rows: Positive | None = None
    log: LogLine | None = None
    http: Text | None = None
    timeout: Duration | None = None

    def __post_init__(self) -> None:
        one_of(self, "rows", "log", "http")
        if self.http:
            check_url(self.http, "http")


class Wait(WorkloadStep, frozen=True):
    wait: Awaited

    def services(self) -> Sequence[str]:
        return [self.wait.log.service] if self.wait.log and self.wait.log.service else []

    async def run(self, workload: WorkloadRun) -> None:
        seconds = self.wait.timeout or workload.deadline
        if self.wait.rows:
            await _rows(workload, self.wait.rows, seconds)
        elif self.wait.log:
            await _log_line(workload, self.wait.log, seconds)
        elif self.wait.http:
            await _answer(workload, self.wait.http, seconds)


async def _rows(workload: WorkloadRun, wanted: int, seconds: float) -> None:
    async def look() -> tuple[bool, int]:
        return (count := workload.evidence.count_rows()) >= wanted, count

    waited = await settle(look, 0, seconds, workload.evidence.cannot_pass)
    if waited != "settled":
        when = f"within {format_duration(seconds)}" if waited == "incomplete" else "before the run could no longer pass"
        raise Unmet(f"the workload waited for {wanted} rows, and {workload.evidence.count_rows()} arrived {when}")


async def _log_line(workload: WorkloadRun, log: LogLine, seconds: float) -> None:
    """A second wait for the same line needs a second such line, as after a restart."""
    context = workload.context
    path = context.results / log.file if log.file else context.files.path / f"wait-{new_id()}.log"
    found = 0
    workload.waits[log] += 1
    with ExitStack() as stack:
        follower = stack.enter_context(closing(Follower(path, workload.evidence.size_before(path), is_log=True)))
        if log.service:
            stack.callback(await workload.family.follow_log(log.service, path, workload.evidence.since))

        async def matched() -> bool:
            nonlocal found
            for lines in follower.batches():
                found += sum(bool(search(log.pattern, line.decode(errors="replace"))) for line in lines)
            return found >= workload.waits[log]

        if not await until(matched, seconds):
            where, new = log.file or f"the output of {log.service}", "new " if found else ""
            message = f"no {new}line of {where} matched '{log.pattern}' within {format_duration(seconds)}"
            raise RunError(message, tail_of(path))


async def _answer(workload: WorkloadRun, url: str, seconds: float) -> None:
    from harness.protocols.driver import Undelivered
    from harness.protocols.http.client import HttpClient

    client, last = HttpClient(workload.context.addresses, workload.context.credentials), "no response"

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
        if await asyncio.wait_for(until(answers, seconds), seconds + 1):
            return
    except TimeoutError:
        last = "no response"
    finally:
        await client.close()
    raise RunError(f"{url} did not answer within {format_duration(seconds)}: {last}")
