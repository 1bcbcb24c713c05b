"""A command in a service, as a Test's request."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from harness.matching.compare import SUBSET, TEXT, WHOLE, deviation
from harness.matching.json import NOT_JSON, brief, decode, decode_received
from harness.model.errors import Refused
from harness.model.result import Deviation
from harness.model.wire import ExecExpect, ExecRequest
from harness.protocols.driver import Check, Driver


@dataclass(frozen=True)
class Finished:
    """Without the line ending at the end of each stream, as a shell's $(...) gives it."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def summary(self) -> str:
        return f"exit code {self.exit_code}"

    @property
    def text(self) -> str:
        return self.stdout

    @property
    def payload(self) -> Any:
        try:
            return decode_received(self.stdout)
        except NOT_JSON:
            return UNSET

    def describe(self) -> dict[str, Any]:
        return {"exit_code": self.exit_code, "stdout": self.stdout, "stderr": self.stderr}


class ExecDriver(Driver):
    def check(self) -> None:
        for test in self.surroundings.plan.tests if self.surroundings.execute is None else ():
            if any(step.request.exec for step in test.spec.all_steps):
                raise Refused.at(
                    test.file, "an exec request needs a stack; put this Test in a Compose scenario", test.line
                )

    async def send(self, request: ExecRequest, expect: ExecExpect, tags: dict[str, str]) -> Finished:
        assert self.surroundings.execute
        code, stdout, stderr = await self.surroundings.execute(request)
        return Finished(code, stdout.rstrip("\r\n"), stderr.rstrip("\r\n"))

    def response_check(self, request: ExecRequest, expect: ExecExpect) -> Check:
        def differences(seen: Finished) -> Iterator[Deviation]:
            if not WHOLE.matches(expect.exit_code, seen.exit_code):
                why = f"expected {brief(expect.exit_code)}, got {seen.exit_code}: {brief(seen.stderr or seen.stdout)}"
                yield deviation("exit_code", expect.exit_code, seen.exit_code, why)
            for field in ("stdout", "stderr"):
                if (wanted := getattr(expect, field)) is not None:
                    wanted = wanted.rstrip("\r\n") if isinstance(wanted, str) else wanted
                    yield from TEXT.differences(wanted, getattr(seen, field), field)
            for comparer, body in ((WHOLE, expect.body), (SUBSET, expect.body_contains)):
                if body is not UNSET and seen.payload is UNSET:
                    yield deviation("body", body, seen.stdout, f"expected JSON, got {brief(seen.stdout)}")
                elif body is not UNSET:
                    yield from comparer.differences(
                        decode(body) if isinstance(body, str) else body, seen.payload, "body"
                    )

        return differences
