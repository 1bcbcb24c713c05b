"""What order means, and the fewest events that must move to restore it."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from harness.matching.json import canonical
from harness.matching.operators import json_type

_DIGITS = re.compile(r"([0-9]{1,100})")


def _natural(value: Any) -> list[Any]:
    """Digits in text sort as numbers, and "7" sorts with 7."""
    if json_type(value) == "number":
        return ["", value, ""]
    parts: list[Any] = _DIGITS.split(value if isinstance(value, str) else canonical.encode(value).decode())
    parts[1::2] = map(int, parts[1::2])
    return parts


def ranks_of(values: Sequence[Any]) -> Sequence[int]:
    """Integers that order as `values` do; equal values get equal ranks."""
    if isinstance(values, array):
        return values
    keys = list(map(_natural, values))
    ranks = array("q", bytes(8 * len(keys)))
    rank, previous = 0, None
    for position in sorted(range(len(keys)), key=keys.__getitem__):
        rank += keys[position] != previous
        ranks[position], previous = rank, keys[position]
    return ranks


def out_of_order(positions: Sequence[int], ranks: Sequence[int] | None) -> list[int]:
    """Those of `positions` that lie outside a longest run of rising ranks."""
    order = list(positions if ranks is None else map(ranks.__getitem__, positions))
    if order == sorted(order):
        return []
    lowest_ends: list[int] = []
    lengths = array("I")
    for rank in order:
        length = bisect_right(lowest_ends, rank)
        lowest_ends[length : length + 1] = (rank,)
        lengths.append(length)
    moved = []
    wanted = len(lowest_ends) - 1
    for position, length in zip(reversed(positions), reversed(lengths), strict=True):
        if length == wanted:
            wanted -= 1
        else:
            moved.append(position)
    return moved
