"""A step's expected calls against those that the journal has for its test."""

from collections.abc import Iterator, Sequence

from harness.matching.compare import Inapplicable
from harness.matching.json import brief
from harness.model.base import plural
from harness.model.resources import Expect, ExpectedCall
from harness.model.result import Deviation
from harness.protocols.calls import Call
from harness.protocols.driver import Check
from harness.protocols.fixtures import distance

_NEAREST_AMONG = 200


def _label(entry: ExpectedCall) -> str:
    words = (getattr(entry.part, key, None) for key in ("method", "path", "label"))
    return " ".join(word if isinstance(word, str) else brief(word) for word in words if word) or "a call"


class CallExpectations:
    def __init__(self, expect: Expect, checks: Sequence[Check]) -> None:
        self._expect = expect
        self._entries = list(zip(expect.calls, checks, strict=True))

    @property
    def has_counts(self) -> bool:
        return any(entry.most is not None for entry in self._expect.calls)

    @property
    def can_be_exceeded(self) -> bool:
        return self.has_counts or self._expect.no_other_calls or self._expect.calls_in_order

    def concern(self, call: Call) -> bool:
        return any(self.matching([call]))

    def matching(self, calls: Sequence[Call]) -> list[set[int]]:
        """For each entry, the places of its calls."""
        return [
            {
                i
                for i, call in enumerate(calls)
                if call.service_id == entry.service_id and next(check(call.request), None) is None
            }
            for entry, check in self._entries
        ]

    def complete(self, calls: Sequence[Call]) -> bool:
        """Whether nothing that is wanted is still to come."""
        matches = zip(self._expect.calls, self.matching(calls), strict=True)
        return all(len(found) >= entry.least for entry, found in matches)

    def forbids_at(self, service_id: str) -> bool:
        counts = (entry.most for entry in self._expect.calls if entry.service_id == service_id)
        return self._expect.no_other_calls or 0 in counts

    def undecided(self, calls: Sequence[Call]) -> Iterator[str]:
        """Of each call that a count of 0 passes over only because its pattern could not be applied to it."""
        for entry, check in (pair for pair in self._entries if pair[0].most == 0):
            for call in (call for call in calls if call.service_id == entry.service_id):
                found = list(check(call.request))
                if found and all(isinstance(one, Inapplicable) for one in found):
                    what = f"{entry.service_id} got {call.request.summary}, and the entry with count: 0"
                    yield f"{what} cannot tell whether that is forbidden ({found[0].message}); match it as it came"

    def excesses(self, calls: Sequence[Call]) -> Iterator[Deviation]:
        for (entry, check), found in zip(self._entries, self.matching(calls), strict=True):
            if entry.most is not None and len(found) > entry.most:
                yield from _count_deviations(entry, check, len(found), [])

    def deviations(self, calls: Sequence[Call]) -> Iterator[Deviation]:
        # A call joins its Test only once its text has come, which may be after a later call did.
        calls = sorted(calls, key=lambda call: call.at)
        matching = self.matching(calls)
        for (entry, check), found in zip(self._entries, matching, strict=True):
            if len(found) < entry.least or (entry.most is not None and len(found) > entry.most):
                others = [c for i, c in enumerate(calls) if c.service_id == entry.service_id and i not in found]
                yield from _count_deviations(entry, check, len(found), others)
        wanted = [
            found
            for entry, found in zip(self._expect.calls, matching, strict=True)
            if entry.least or (found and entry.most != 0)
        ]
        if self._expect.calls_in_order and wanted and all(wanted) and not _in_order(wanted):
            expected = [f"{entry.service_id} {_label(entry)}" for entry in self._expect.calls if entry.most != 0]
            actual = [f"{calls[i].service_id} {calls[i].request.summary}" for i in sorted(set().union(*wanted))][:20]
            yield Deviation(
                "calls.order",
                expected,
                actual,
                f"calls.order: expected {brief(expected, 400)}, got {brief(actual, 400)}",
            )
        if self._expect.no_other_calls and (extra := sorted(set(range(len(calls))).difference(*matching))):
            actual = [f"{calls[i].service_id} {calls[i].request.summary}" for i in extra[:20]]
            yield Deviation(
                "calls.other", [], actual, f"calls.other: expected no other calls, got {brief(actual, 400)}"
            )


def _count_deviations(entry: ExpectedCall, check: Check, count: int, others: list[Call]) -> Iterator[Deviation]:
    field = f"calls.{entry.service_id}"
    least, most = entry.least, entry.most
    wanted = (
        f"at least {plural(least, 'call')}" if most is None else f"{least} to " * (least < most) + plural(most, "call")
    )
    message = f"{field}.count: expected {wanted} of {_label(entry)}, got {count}"
    nearest = []
    if count < least:
        nearest = min((list(check(call.request)) for call in others[:_NEAREST_AMONG]), key=distance, default=[])
        if nearest:
            message += f"; the nearest call differs in {nearest[0].message}"
        elif not count:
            message += f"; {entry.service_id} was never called"
    bounds = {"$gte": least} | ({} if most is None else {"$lte": most})
    yield Deviation(f"{field}.count", least if least == most else bounds, count, message)
    for difference in nearest[:5]:
        yield Deviation(
            f"{field}.{difference.field}", difference.expected, difference.actual, f"{field}.{difference.message}"
        )


def _in_order(matching: list[set[int]]) -> bool:
    """Whether the calls can be dealt to the entries in turn, with none left over."""
    reached = {-1}
    for call in sorted(set().union(*matching)):
        now = set()
        for entry, found in enumerate(matching):
            if call in found and (entry in reached or entry - 1 in reached or entry - 1 in now):
                now.add(entry)
        reached = now
    return len(matching) - 1 in reached
