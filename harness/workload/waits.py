"""The wait step."""

import asyncio
import re
import time
from collections import Counter
from contextlib import ExitStack, closing

from harness.evidence.follow import Follower
from harness.evidence.rows import decode_lines
from harness.families.base import Family
from harness.model.base import format_duration
from harness.model.errors import RunError, Unmet
from harness.model.workload import LogWait, Wait
from harness.oracle.columns import selected_by, unwrapped
from harness.store.layout import CAPTURE
from harness.system.processes import tail_of
from harness.system.state import new_id
from harness.system.waiting import until
from harness.workload.templates import render_once


class Waits:
    """A second wait for the same log line needs a second such line, as after a restart."""

    def __init__(self, family: Family, capture_start: int, *, again: bool) -> None:
        self._family = family
        self._context = family.context
        self._capture = Follower(self._context.results / CAPTURE, capture_start)
        self._rows = 0
        self._since = time.time() if again else None
        old_files = self._context.results.rglob("*") if again else ()
        self._old_sizes = {file: file.stat().st_size for file in old_files if file.is_file()}
        self._times_awaited: Counter[LogWait] = Counter()

    async def run(self, wait: Wait) -> None:
        seconds = wait.timeout or self._context.scenario.layout.settings.settle.deadline
        within = f"within {format_duration(seconds)}"
        if wanted := wait.rows:
            if not await until(lambda: self._has_rows(wanted), seconds):
                raise Unmet(f"the workload waited for {wanted} rows, and {self._rows} arrived {within}")
        elif wait.log:
            await self._log_line(wait.log, seconds)
        elif wait.http:
            from harness.workload.http import await_answer

            url = render_once(wait.http, self._context.env)
            try:
                why = await asyncio.wait_for(await_answer(self._context, url, seconds), seconds + 1)
            except TimeoutError:
                why = "no response"
            if why:
                raise RunError(f"{url} did not answer {within}: {why}")

    async def _has_rows(self, wanted: int) -> bool:
        oracle = self._context.scenario.oracle
        for lines in self._capture.batches():
            rows, chosen = decode_lines(lines, 1)[0], None
            if oracle and oracle.selector:
                chosen = selected_by(oracle.selector, unwrapped(rows, oracle.actual_root, oracle.actual_fields))
            self._rows += len(rows) if chosen is None else sum(chosen)
        return self._rows >= wanted

    async def _log_line(self, log: LogWait, seconds: float) -> None:
        path = self._context.results / log.file if log.file else self._context.files.path / f"wait-{new_id()}.log"
        pattern, found = re.compile(log.pattern), 0
        self._times_awaited[log] += 1
        with ExitStack() as stack:
            follower = stack.enter_context(closing(Follower(path, self._old_sizes.get(path, 0))))
            if log.service:
                stack.callback(await self._family.follow_log(log.service, path, self._since))

            async def matched() -> bool:
                nonlocal found
                for lines in follower.batches():
                    found += sum(bool(pattern.search(line.decode(errors="replace").rstrip("\r"))) for line in lines)
                return found >= self._times_awaited[log]

            if not await until(matched, seconds):
                where, new = log.file or f"the output of {log.service}", "new " if found else ""
                message = f"no {new}line of {where} matched '{log.pattern}' within {format_duration(seconds)}"
                raise RunError(message, tail_of(path))

    def close(self) -> None:
        self._capture.close()
