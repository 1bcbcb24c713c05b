"""One execution of workload.yaml."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol

from harness.families.base import Family
from harness.model.base import Invalid
from harness.model.errors import RunError
from harness.model.result import Fault
from harness.model.workload import FaultAction, Workload
from harness.sinks.capture import SinkListener
from harness.templates.filling import filled
from harness.templates.language import new_unique, new_uuid, now
from harness.workload.events import Ledger


class Evidence(Protocol):
    """What the round has gathered so far. `since` is when it began, if the stack has had a round before."""

    since: float | None

    def size_before(self, file: Path) -> int: ...

    def read_source(self) -> None: ...

    def during_fault(self) -> AbstractAsyncContextManager[None]: ...

    def count_rows(self) -> int: ...

    async def cannot_pass(self) -> bool: ...


class WorkloadRun:
    """What steps, targets and faults act on. `waits` counts how often each thing has been waited for."""

    def __init__(
        self,
        family: Family,
        sinks: Sequence[tuple[str, SinkListener]],
        ledger: Ledger,
        evidence: Evidence,
        run_tests: Callable[[list[str]], Awaitable[None]],
    ) -> None:
        self.family = family
        self.context = family.context
        self.sinks = sinks
        self.ledger = ledger
        self.evidence = evidence
        self.run_tests = run_tests
        self.deadline = self.context.scenario.layout.settings.settle.deadline
        self.values: dict[str, Any] = {"env": dict(self.context.env), "unique": new_unique(), "uuid": new_uuid}
        self.waits: Counter[Hashable] = Counter()
        self.faults: list[Fault] = []
        self.left_down: set[str] = set()
        self._holding: set[asyncio.Task[None]] = set()

    async def run(self, workload: Workload) -> None:
        try:
            for number, step in enumerate(workload.steps, 1):
                try:
                    await filled(step, self.values | {"now": now()}).run(self)
                except Invalid as fault:
                    raise RunError(f"workload step {number}: {fault}") from None
                except RunError as error:
                    raise error.prefixed(f"workload step {number}") from None
        finally:
            self.ledger.close()

    async def inject(self, fault: FaultAction) -> None:
        """In a task of its own, which is never cancelled but told to end early, so that the fault is always undone."""
        cut_short = asyncio.Event()
        self._holding.add(task := asyncio.create_task(self._hold(fault, cut_short)))
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            cut_short.set()
            raise
        finally:
            if not cut_short.is_set():
                self._holding.remove(task)

    async def _hold(self, fault: FaultAction, cut_short: asyncio.Event) -> None:
        began, before, landed = time.time(), self.ledger.sent.copy(), False
        try:
            async with self.evidence.during_fault(), fault.applied(self):
                landed = True
                await asyncio.wait([waiting := asyncio.create_task(cut_short.wait())], timeout=fault.lasting or 0)
                waiting.cancel()
        finally:
            if landed:
                spans = {
                    name: (before[name] + 1, last) for name, last in self.ledger.sent.items() if last > before[name]
                }
                self.faults.append(Fault(fault.key, fault.target, began, time.time(), spans))
        if fault.heals:
            self.ledger.note_healing()
        else:
            self.left_down.add(fault.target)

    async def heal(self) -> None:
        """Waits until the faults that were cut short have been undone."""
        holding, self._holding = self._holding, set()
        await asyncio.gather(*holding)
