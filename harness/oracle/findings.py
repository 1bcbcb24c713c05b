"""A finished comparison as exact counts and a bounded list of findings."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

from msgspec.structs import replace

from harness.model.base import plural
from harness.model.result import Fault, Finding, Judgement, Strip
from harness.oracle.comparison import MAX_EXAMPLES, Comparison
from harness.oracle.expectation import Expectation
from harness.oracle.order import out_of_order
from harness.oracle.rules import KINDS

MAX_RANGES = 20
MAX_STRIPS = 12
STRIP_SLICES = 100
_FLIP = bytes.maketrans(b"\0\1", b"\1\0")
_VERBS = {
    "missing": "never arrived",
    "lost": "{was} lost",
    "never_emitted": "{was} never emitted",
    "duplicate": "arrived more than once",
    "reordered": "arrived out of order",
}
_SOURCE_VERBS = {
    "missing": "{was} not logged",
    "duplicate": "{was} logged more than once",
    "reordered": "{was} logged out of order",
}
_FAULT_STATES = {"kill": "killed", "restart": "restarting", "pause": "paused", "disconnect": "disconnected"}


def judgement(
    comparison: Comparison, emitted: bytes | None = None, faults: Sequence[Fault] = (), *, of_source: bool = False
) -> Judgement:
    """`emitted` says of each expected event whether the source's log shows it."""
    expectation, total = comparison.expectation, len(comparison.expectation)
    missing = list(compress(range(total), comparison.arrived.translate(_FLIP))) if comparison.missing else []
    events: dict[str, Sequence[int]] = {"missing": missing}
    if emitted is not None:
        events = {"lost": [p for p in missing if emitted[p]], "never_emitted": [p for p in missing if not emitted[p]]}
    events |= {"duplicate": comparison.duplicates, "altered": comparison.altered, "reordered": reordered(comparison)}
    counts = {"expected": total} | {kind: comparison.counts[kind] for kind in ("actual", "ignored", *KINDS)}
    counts |= {kind: len(positions) for kind, positions in events.items()} | {"missing": len(missing)}
    broken = [kind for kind in KINDS if counts[kind] > comparison.rules.tolerance(kind, total)]

    namer = _Namer(expectation, faults, _SOURCE_VERBS if of_source else _VERBS)
    findings, omitted = [], 0
    for kind, positions in events.items():
        ranges, left_out = namer.ranges(kind, positions) if kind != "altered" else (namer.alterations(comparison), 0)
        findings += ranges
        omitted += left_out
    findings += comparison.examples
    omitted += sum(max(0, comparison.counts[kind] - MAX_EXAMPLES) for kind in KINDS)
    parent = {"lost": "missing", "never_emitted": "missing"}
    findings = [
        replace(finding, tolerated=parent.get(finding.kind, finding.kind) not in broken) for finding in findings
    ]
    findings.sort(key=lambda finding: finding.tolerated)
    return Judgement(comparison.rules.policy, not broken, counts, findings, broken, omitted, namer.strips(events))


def _by_source(expectation: Expectation, positions: Sequence[int]) -> dict[int, "array[int]"]:
    groups: defaultdict[int, array[int]] = defaultdict(lambda: array("I"))
    sources = expectation.source_numbers
    for position in positions:
        groups[sources[position]].append(position)
    return groups


def reordered(comparison: Comparison) -> list[int]:
    expectation, deliveries = comparison.expectation, comparison.first_deliveries
    streams = _by_source(expectation, deliveries).values() if comparison.rules.source_key else [deliveries]
    return [position for stream in streams for position in out_of_order(stream, expectation.ranks)]


class _Namer:
    """Names events as their reader knows them: by source and seq, or else by their row."""

    def __init__(self, expectation: Expectation, faults: Sequence[Fault], verbs: dict[str, str]) -> None:
        self._verbs = verbs
        self._expectation = expectation
        self._sources = expectation.source_names()
        self._faults = faults if expectation.seqs else ()
        self._unit = "seq" if expectation.seqs else "expected row"
        self._numbers = expectation.seqs or range(1, len(expectation) + 1)

    def _name(self, source: str | None, first: int, last: int) -> str:
        span = str(first) if first == last else f"{first}-{last}"
        return f"{self._unit} {span}" + (f" of source {source}" if source is not None else "")

    def ranges(self, kind: str, positions: Sequence[int]) -> tuple[list[Finding], int]:
        findings: list[Finding] = []
        omitted = 0
        for source, group in sorted(_by_source(self._expectation, positions).items()):
            numbers = sorted(map(self._numbers.__getitem__, group))
            start = 0
            for index, number in enumerate(numbers, 1):
                if index == len(numbers) or numbers[index] > number + 1:
                    if len(findings) < MAX_RANGES:
                        findings.append(self._range(kind, self._sources[source], numbers[start], number, index - start))
                    else:
                        omitted += 1
                    start = index
        return findings, omitted

    def _range(self, kind: str, source: str | None, first: int, last: int, count: int) -> Finding:
        message = (
            f"{self._name(source, first, last)} {self._verbs[kind].format(was='was' if first == last else 'were')}"
        )
        for fault in self._faults:
            low, high = fault.emitted.get(source or "", (1, 0))
            if max(low, first) <= min(high, last):
                message += f"; emitted while {fault.target} was {_FAULT_STATES.get(fault.kind, 'down')}"
        return Finding(kind, count, message, source=source, first=first, last=last)

    def alterations(self, comparison: Comparison) -> list[Finding]:
        findings = []
        for position, line, change in comparison.alterations:
            source, number = self._sources[self._expectation.source_numbers[position]], self._numbers[position]
            message = f"{self._name(source, number, number)} was altered: {change.message}"
            where = Finding("altered", 1, message[:1000], source=source, first=number, last=number, line=line)
            findings.append(replace(where, field=change.field[:200], expected=change.expected, actual=change.actual))
        for field, count in comparison.altered_fields.most_common(MAX_EXAMPLES):
            if count > 1:
                findings.append(
                    Finding("altered", count, f"{field} differs in {plural(count, 'row')} in all", field=field)
                )
        return findings

    def strips(self, events: dict[str, Sequence[int]]) -> list[Strip]:
        """Slices go by seq; without one, by row."""
        sources, numbers = self._expectation.source_numbers, self._numbers
        sizes = Counter(sources)
        marked = {kind: _by_source(self._expectation, positions) for kind, positions in events.items()}
        troubled_first = sorted(sizes, key=lambda source: not any(source in groups for groups in marked.values()))
        strips = []
        for source in sorted(troubled_first[:MAX_STRIPS]):
            first, last = numbers[sources.index(source)], numbers[_last_index(sources, source)]
            low, span = min(first, last), abs(last - first) + 1
            slices = min(STRIP_SLICES, span)
            marks = {}
            for kind, groups in marked.items():
                hit = {min(max((numbers[p] - low) * slices // span, 0), slices - 1) for p in groups.get(source, ())}
                if hit:
                    marks[kind] = "".join("#" if index in hit else "." for index in range(slices))
            strips.append(Strip(self._sources[source], sizes[source], low, low + span - 1, marks))
        return strips


def _last_index(values: "array[int]", value: int) -> int:
    return len(values) - 1 - values[::-1].index(value)
