"""One-to-one assignment for $unordered. Greedy would let {$any: true} take what another entry needs."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from harness.matching.json import canonical
from harness.matching.operators import holds_matcher


def unassigned(expected: Sequence[Any], actual: Sequence[Any], fits: Callable[[Any, Any], bool]) -> bool:
    """Whether some expected entry is left without an actual one of its own."""
    holder: dict[int, int] = {}
    held: dict[int, int] = {}
    # Pairing identical values first keeps long plain lists linear; a search below may still undo a pair.
    free: dict[bytes, list[int]] = {}
    for index, value in enumerate(actual):
        free.setdefault(canonical.encode(value), []).append(index)
    for entry, value in enumerate(expected):
        if not holds_matcher(value) and (twins := free.get(canonical.encode(value))):
            held[entry] = twins.pop()
            holder[held[entry]] = entry

    def place(start: int) -> bool:
        reached_from: dict[int, int] = {}
        queue = deque([start])
        spare_first = sorted(range(len(actual)), key=holder.__contains__)
        while queue:
            entry = queue.popleft()
            for index in spare_first:
                if index in reached_from or not fits(expected[entry], actual[index]):
                    continue
                reached_from[index] = entry
                if index in holder:
                    queue.append(holder[index])
                    continue
                vacated: int | None = index
                while vacated is not None:
                    taker = reached_from[vacated]
                    holder[vacated] = taker
                    held[taker], vacated = vacated, held.get(taker)
                return True
        return False

    return not all(entry in held or place(entry) for entry in range(len(expected)))
