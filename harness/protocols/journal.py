"""Where boundaries record their calls. It outlasts the rounds, and knows the names that all of them gave out."""

import os
import re
import time
from collections.abc import Callable, Iterable

from harness.matching.json import encode
from harness.protocols.calls import MAX_CALLS, SET_ASIDE, Call, CallLog, Observed, Unreadable

EXECUTION_HEADER = "E2Engine-Test-Execution-ID"
MISS_HEADER = "X-E2Engine-Mock-Miss"

# Each name has the journal's tag at one of these places, so that one search finds them all: start, length.
_UNIQUE, _UUID, _BARE_UUID = (6, 16), (9, 36), (8, 32)


class Journal:
    """`log` is the present round's."""

    def __init__(self) -> None:
        self.log = CallLog()
        self.on_miss: Callable[[Call], None] = lambda _: None
        self._tag = os.urandom(2).hex()
        self._owners: dict[str | bytes, str] = {}
        self._has_values = False

    def open(self, test: str) -> dict[str, str]:
        """Returns the headers that name the test's requests. Its id doubles as their trace id."""
        self.log.by_test[test] = []
        self._owners[test] = test
        return {EXECUTION_HEADER: test, "traceparent": f"00-{test}-{test[:16]}-01"}

    def _given_out(self, test: str, *spellings: str) -> str:
        self._owners.update((spelling.encode(), test) for spelling in spellings)
        self._has_values = True
        return spellings[0]

    def new_unique(self, test: str) -> str:
        digits = os.urandom(6).hex()
        return self._given_out(test, f"u{digits[:5]}{self._tag}{digits[6:]}")

    def new_uuid(self, test: str) -> str:
        from uuid import UUID

        digits = os.urandom(14).hex()
        uuid = UUID(digits[:8] + self._tag + digits[8:], version=4)
        return self._given_out(test, str(uuid), uuid.hex)

    @property
    def reads_text(self) -> bool:
        return self._has_values or bool(self.log.marker_ids)

    def record(
        self,
        service_id: str,
        protocol: str,
        request: Observed,
        execution: str | None,
        traceparent: str | None,
        text: Callable[[], bytes] | None = None,
    ) -> Call:
        """As a call arrives. `text` gives what is searched for names; by default, that is its description."""
        log = self.log
        named = (execution and log.own(self._owners, execution)) or (
            traceparent and log.own(self._owners, traceparent[3:35])
        )
        test = named or log.running
        call = Call(service_id, protocol, request, time.time(), (test,) if test else (), "header" if named else None)
        log.add(call)
        self.read(call, text or (lambda: encode(request.describe())))
        return call

    def read(self, call: Call, text: Callable[[], bytes]) -> None:
        """For each part of a call that comes after its start. A header wins over a value."""
        call.grew_at = time.time()
        self.log.announce()
        if call.named_by == "header" or not self.reads_text:
            return
        content, tests = text().lower(), dict.fromkeys(call.tests if call.named_by else ())
        if any(re.search(marker, content) for marker in self.log.marker_ids):
            self.log.rename(call, (SET_ASIDE,))
            return
        for found in re.finditer(f"(?={self._tag})".encode(), content) if self._tag.encode() in content else ():
            for offset, length in (_UNIQUE, _UUID, _BARE_UUID):
                start = found.start() - offset
                if test := self.log.own(self._owners, content[start : start + length]):
                    tests[test] = None
        if tests:
            self.log.rename(call, tuple(test for test in tests if test != SET_ASIDE) or (SET_ASIDE,))

    def record_unreadable(self, service_id: str, what: str) -> None:
        """A fault may well cut a handshake short."""
        log = self.log
        if not log.faults_under_way and len(log.unreadable) < MAX_CALLS:
            log.unreadable.append(Unreadable(service_id, what, time.time(), log.running))

    def set_marker_aside(self, event_id: str) -> None:
        scenario, _, seq = map(re.escape, event_id.rpartition(":"))
        self.log.marker_ids.append(rf"{scenario}(?::|%3a){seq}(?![0-9])".encode())


def with_defaults(given: list[tuple[str, str]], defaults: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Headers or metadata, with those of the defaults that the test does not set itself."""
    names = {name.lower() for name, _ in given}
    return given + [(name, value) for name, value in defaults if name.lower() not in names]
