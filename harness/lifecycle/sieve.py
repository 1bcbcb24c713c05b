"""Tells the rows that a round judges from markers, and from late rows of earlier rounds."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.evidence.follow import read_lines
from harness.evidence.rows import Line, decode_lines, row_batches
from harness.oracle.columns import Columns, unwrapped
from harness.oracle.comparison import Comparison
from harness.oracle.expectation import Expectation
from harness.oracle.rules import Rules
from harness.store.layout import CAPTURE, EMITTED, EXPECTED, JUDGED, LATE

Keys = tuple[str, ...]
# By their places among some lines. A marker is dropped; any other line is kept apart from those that were judged.
Skipped = dict[int, Literal["marker", "unjudged"]]


def written_identities(lines: Sequence[Line], keys: Keys) -> list[bytes]:
    return Columns(decode_lines(lines, 0)[0]).encoded(keys)


def _identities_in(files: Iterable[Path], keys: Keys) -> set[bytes]:
    batches = (rows for file in files if file.exists() for rows in row_batches(file))
    return {identity for rows in batches for identity in Columns(rows).encoded(keys)}


def _delivered_identities(lines: Sequence[Line], rules: Rules) -> dict[int, bytes]:
    rows, places, _ = decode_lines(lines, 0)
    return dict(zip(places, unwrapped(rows, rules.root, rules.renamed).encoded(rules.identity), strict=True))


@dataclass(frozen=True)
class EarlierRounds:
    """Their evidence is in `directories`. `sent` is the last seq of each source."""

    directories: tuple[Path, ...] = ()
    sent: Counter[str] = field(default_factory=Counter)
    marker_rows: tuple[bytes, ...] = ()
    # For each kind of identity, how many rounds have been read, and their events. Later rounds take it over.
    _read: dict[Keys, tuple[int, set[bytes]]] = field(default_factory=dict)

    def followed_by(self, directory: Path, sent: Counter[str], marker_rows: Sequence[bytes]) -> "EarlierRounds":
        return EarlierRounds((*self.directories, directory), sent, (*self.marker_rows, *marker_rows), self._read)

    def events(self, keys: Keys) -> set[bytes]:
        count, identities = self._read.get(keys, (0, set()))
        identities |= _identities_in(
            (at / name for at in self.directories[count:] for name in (EXPECTED, EMITTED)), keys
        )
        self._read[keys] = len(self.directories), identities
        return identities

    def markers(self, keys: Keys) -> set[bytes]:
        return set(written_identities(self.marker_rows, keys))

    def still_owed(self, expectation: Expectation) -> int:
        """How many of a round's events have the identity of one that an earlier round never got."""
        rules, owed = expectation.rules, set[bytes]()
        for at in self.directories if not self.events(rules.identity).isdisjoint(expectation.positions) else ():
            missing = _identities_in([at / EXPECTED], rules.identity)
            for lines in (
                lines for name in (CAPTURE, JUDGED, LATE) if (at / name).exists() for lines in read_lines(at / name)
            ):
                missing.difference_update(_delivered_identities(lines, rules).values())
            owed |= missing
        return len(owed & expectation.positions.keys())


class Sieve:
    """For one side, the sink or the source. `markers` has the time at which each arrived, if it did."""

    def __init__(self, expectation: Expectation, earlier: EarlierRounds) -> None:
        self.keys = expectation.rules.identity
        self.markers: dict[bytes, float | None] = dict.fromkeys(earlier.markers(self.keys))
        self.set_aside = 0
        self._expectation = expectation
        self._earlier = earlier.events(self.keys)

    def _is_own(self, identity: bytes) -> bool:
        return identity in self._expectation.positions or identity in self._expectation.forbidden

    def is_taken(self, identity: bytes) -> bool:
        return identity in self.markers or identity in self._earlier or self._is_own(identity)

    def skipped(self, lines: Sequence[Line]) -> Skipped:
        found: Skipped = {}
        if self.markers or self._earlier:
            for place, identity in _delivered_identities(lines, self._expectation.rules).items():
                if identity in self.markers and not self._is_own(identity):
                    found[place] = self._arrived(identity)
                elif identity in self._earlier and not self._is_own(identity):
                    found[place] = "unjudged"
                    self.set_aside += 1
        return found

    def skipped_in_the_stop(self, lines: Sequence[Line], before: Comparison) -> Skipped:
        """All but the rows of an event that had arrived already, or was forbidden."""
        found: Skipped = dict.fromkeys(range(len(lines)), "unjudged")
        for place, identity in _delivered_identities(lines, self._expectation.rules).items():
            position = self._expectation.positions.get(identity)
            if identity in self._expectation.forbidden if position is None else before.arrived[position]:
                del found[place]
            elif identity in self.markers:
                found[place] = self._arrived(identity)
        return found

    def _arrived(self, marker: bytes) -> Literal["marker"]:
        self.markers[marker] = self.markers[marker] or time.monotonic()
        return "marker"

    def repeated_markers(self, skipped: Skipped) -> int:
        """How many of the rows that were dropped as markers came after the first of theirs."""
        return max(0, list(skipped.values()).count("marker") - sum(map(bool, self.markers.values())))
