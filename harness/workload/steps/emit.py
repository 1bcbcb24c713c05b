"""emit: sends events to a target, at a rate, and records them as expected."""

import asyncio
import time
from collections.abc import Sequence

from harness.load.layout import Layout
from harness.model.base import Invalid
from harness.model.oracle import OracleConfig
from harness.model.template import templates_in
from harness.model.workload import WorkloadStep
from harness.templates.filling import undefined_in
from harness.workload.events import FILLED_IN, Emission
from harness.workload.run import WorkloadRun

_BATCH_BYTES = 2 << 20
_SHORTEST_PAUSE = 0.002


class Emit(WorkloadStep, frozen=True):
    emit: Emission

    def check_names(self, known_to_steps: Sequence[str]) -> None:
        """A field's template knows the event's own names. Any other also knows its fields."""
        own = (*known_to_steps, *FILLED_IN)
        for key in ("fields", "expect", "to"):
            known = own if key == "fields" else (*own, *self.emit.fields)
            for template in templates_in(getattr(self.emit, key)):
                for message in undefined_in(template, known) if template.per_event else ():
                    raise Invalid(message, key)

    def services(self) -> Sequence[str]:
        return self.emit.to.services()

    def imports(self) -> Sequence[str]:
        return self.emit.to.imports

    def check(self, layout: Layout, oracle: OracleConfig | None) -> None:
        seen_by_tests = not layout.sinks and "tests" in layout.files
        if "oracle.json" not in layout.files and not layout.script("verify") and not seen_by_tests:
            raise Invalid("nothing judges these events; add oracle.json")
        if "expected_rows.json" in layout.files:
            raise Invalid("emit records what is expected, so expected_rows.json would be passed over; remove one")
        compared = (*oracle.compare_keys, *(oracle.identity_keys or ())) if oracle and oracle.compare_keys else None
        for field in self.emit.expect if compared and isinstance(self.emit.expect, dict) else ():
            if not any(key == field or key.startswith(f"{field}.") for key in compared or ()):
                raise Invalid(f"the oracle does not compare '{field}'; add it to compare_keys", "expect", field)
        self.emit.to.check(layout, oracle)

    async def run(self, workload: WorkloadRun) -> None:
        emit = self.emit
        renamed = emit.to.arrives_as(workload.context.scenario)
        async with emit.to.open(workload, workload.context.notes) as send:
            # The first shows how large they are.
            sent, largest, began = 0, 1, time.monotonic()
            while sent < emit.count:
                due = min(emit.count, int((time.monotonic() - began) * emit.rate)) if emit.rate else emit.count
                if count := min(due - sent, largest):
                    await send(events := workload.ledger.take(emit, count, workload.values, renamed))
                    largest = min(emit.to.largest_batch, _BATCH_BYTES // events.longest or 1)
                    sent += count
                ahead = began + (sent + 1) / emit.rate - time.monotonic() if emit.rate and sent >= due else None
                # Even with no pause, the sinks share this loop and need their turn.
                await asyncio.sleep(0 if ahead is None or sent == emit.count else max(ahead, _SHORTEST_PAUSE))
