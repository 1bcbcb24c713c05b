"""outage: a sink takes nothing for a while."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from harness import extensions
from harness.load.layout import Layout
from harness.model.base import Invalid, Text
from harness.model.errors import suggestion
from harness.model.oracle import OracleConfig
from harness.model.template import is_template
from harness.model.workload import FaultAction
from harness.workload.run import WorkloadRun


class Outage(FaultAction, frozen=True):
    outage: Text

    def __post_init__(self) -> None:
        self.require_length()

    def check(self, layout: Layout, oracle: OracleConfig | None) -> None:
        sinks = [sink.name for sink in layout.sinks]
        if self.outage not in sinks and not is_template(self.outage):
            raise Invalid(f"there is no sink '{self.outage}'; {suggestion(self.outage, sinks)}", "outage")

    @asynccontextmanager
    async def applied(self, workload: WorkloadRun) -> AsyncIterator[None]:
        self.check(workload.context.scenario.layout, None)
        sinks = [sink for name, sink in workload.sinks if name == self.outage]
        async with AsyncExitStack() as closed:
            for sink in workload.context.scenario.layout.sinks:
                # The others stay open, and answer that they are unavailable.
                if sink.name == self.outage and getattr(
                    extensions.find("sinks", sink.protocol), "closes_in_outage", False
                ):
                    await closed.enter_async_context(workload.family.refusing(sink.name.lower(), sink.port))
            for listener in sinks:
                await listener.set_outage(True)
            yield
            for listener in sinks:
                await listener.set_outage(False)
