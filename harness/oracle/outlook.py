"""Whether a comparison can still pass, whatever else arrives."""

from collections import Counter

from harness.oracle.comparison import Comparison
from harness.oracle.findings import reordered
from harness.oracle.rules import KINDS


def is_broken(comparison: Comparison) -> bool:
    """By its counts alone, which costs nothing."""
    counts = comparison.counts | Counter(duplicate=len(comparison.duplicates), altered=len(comparison.altered))
    return any(counts[kind] > comparison.rules.tolerance(kind, len(comparison.expectation)) for kind in KINDS)


def is_lost_cause(comparison: Comparison) -> bool:
    return is_broken(comparison) or (
        comparison.rules.is_ordered and (_has_gap(comparison) or bool(reordered(comparison)))
    )


def _has_gap(comparison: Comparison) -> bool:
    """A missing event that a later one has overtaken can only arrive out of order, if at all."""
    expectation = comparison.expectation
    ranks = expectation.ranks or range(len(expectation))
    streams = expectation.source_numbers if comparison.rules.source_key else bytes(len(expectation))
    latest: dict[int, int] = {}
    for position in comparison.first_deliveries:
        latest[streams[position]] = max(ranks[position], latest.get(streams[position], ranks[position]))
    return any(
        not arrived and rank < latest.get(stream, rank)
        for arrived, rank, stream in zip(comparison.arrived, ranks, streams, strict=True)
    )
