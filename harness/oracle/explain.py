"""The oracle's verdict in a sentence."""

from harness.matching.json import brief
from harness.model.base import plural
from harness.model.result import Judgement
from harness.oracle.columns import lookup
from harness.oracle.comparison import Comparison
from harness.oracle.rules import KINDS

_EVENTS = {
    "missing": "never arrived",
    "lost": "{was} emitted and never arrived, so the fault lies between source and sink",
    "never_emitted": "{was} never emitted, so the fault lies with the workload or the service",
    "reordered": "arrived out of order",
}
_ROWS = {
    "duplicate": ("duplicate row", "arrived"),
    "altered": ("row", "arrived altered"),
    "unexpected": ("row", "arrived that nobody expected"),
    "incomplete": ("row", "lacked a required field"),
    "malformed": ("line", "could not be read as a JSON object"),
    "truncated": ("fragment", "{was} cut off by a dropped connection"),
}


def reason(comparison: Comparison, sink: Judgement, source: Judgement | None) -> str:
    if sink.passed and (source is None or source.passed):
        return _success(sink, source)
    clauses = [_clause(kind, sink, comparison) for kind in _split_missing(sink)]
    if cause := _likely_cause(comparison, sink):
        clauses.append(cause)
    if source:
        clauses += _source_clauses(sink, source)
    return "; ".join(clauses)


def _success(sink: Judgement, source: Judgement | None) -> str:
    counts = sink.counts
    if not counts["expected"]:
        return "no events were expected, and none arrived"
    tolerated = ", ".join(plural(counts[k], k) if k == "duplicate" else f"{counts[k]} {k}" for k in KINDS if counts[k])
    events = plural(counts["expected"], "event")
    if tolerated:
        arrived = f"{counts['expected'] - counts['missing']} of {events} arrived; {sink.policy} tolerates {tolerated}"
    else:
        arrived = f"{events} arrived, each once and in order"
    return arrived + (", and the source's log agrees" if source else "")


def _split_missing(sink: Judgement) -> list[str]:
    parts = [kind for kind in ("lost", "never_emitted") if sink.counts.get(kind)] or ["missing"]
    return [part for kind in sink.broken for part in (parts if kind == "missing" else [kind])]


def _example(kind: str, judgement: Judgement) -> str:
    found = [finding.message for finding in judgement.findings if finding.kind == kind]
    return f" ({found[0][:300]}{', and more' if len(found) > 1 else ''})" if found else ""


def _clause(kind: str, sink: Judgement, comparison: Comparison) -> str:
    count, expected = sink.counts[kind], sink.counts["expected"]
    if kind in _EVENTS:
        text = f"{count} of {plural(expected, 'event')} {_EVENTS[kind]}"
    else:
        text = f"{plural(count, _ROWS[kind][0])} {_ROWS[kind][1]}"
    if allowed := comparison.rules.tolerance("missing" if kind in ("lost", "never_emitted") else kind, expected):
        text += f", where {allowed} would be tolerated"
    return text.format(was="was" if count == 1 else "were") + _example(kind, sink)


def _likely_cause(comparison: Comparison, sink: Judgement) -> str | None:
    counts, rules = sink.counts, comparison.rules
    if not counts["expected"] or counts["missing"] < counts["expected"]:
        return None
    if counts["actual"]:
        keys = ", ".join(rules.identity)
        return f"no row has an expected identity ({keys}): check identity_keys, actual_root and actual_fields"
    if counts["ignored"] and rules.selector:
        row = comparison.ignored_example
        found = lookup(
            lookup(row, rules.root) if rules.root else row,
            rules.renamed.get(rules.selector.field, rules.selector.field),
        )
        seen = (
            f"has {brief(found)}" if found is not None else f"lacks it: {brief(row)}; see actual_root and actual_fields"
        )
        wanted = f"{rules.selector.field} = {brief(rules.selector.value)}"
        return f"{plural(counts['ignored'], 'row')} arrived and the selector ({wanted}) matched none; the first {seen}"
    return (
        None if counts["malformed"] else "nothing arrived at all: check that the sender runs and has the sink's address"
    )


def _source_clauses(sink: Judgement, source: Judgement) -> list[str]:
    clauses = []
    for kind in source.broken:
        count = source.counts[kind]
        if kind != "missing":
            clauses.append(f"the source's log has {plural(count, kind + ' row')}{_example(kind, source)}")
        elif "missing" not in sink.broken or count != sink.counts.get("never_emitted"):
            example = _example(kind, source)
            clauses.append(f"the source's log lacks {count} of {plural(source.counts['expected'], 'event')}{example}")
    return clauses
