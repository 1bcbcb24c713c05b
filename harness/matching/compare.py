"""Where an actual value differs from an expected one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import UNSET

from harness.matching.assignment import unassigned
from harness.matching.json import bounded, brief
from harness.matching.operators import is_matcher, json_type, satisfies
from harness.model.result import Deviation


def deviation(field: str, expected: Any, actual: Any, why: str | None = None) -> Deviation:
    why = why or f"expected {brief(expected)}, got {brief(actual)}"
    return Deviation(field, bounded(expected), bounded(actual), f"{field}: {why}")


@dataclass(frozen=True)
class Comparer:
    """UNSET stands for a value that is absent."""

    subset: bool = False
    absent_is_null: bool = False
    literal: bool = False

    def matches(self, expected: Any, actual: Any) -> bool:
        return next(self._differences(expected, actual, ""), None) is None

    def differences(self, expected: Any, actual: Any, field: str) -> Iterator[Deviation]:
        return (deviation(*difference) for difference in self._differences(expected, actual, field))

    def _differences(self, expected: Any, actual: Any, field: str) -> Iterator[tuple[str, Any, Any, str | None]]:
        if self.absent_is_null:
            expected = UNSET if expected is None else expected
            actual = UNSET if actual is None else actual
        if not self.literal and is_matcher(expected):
            if not all(self._satisfies(name, argument, actual) for name, argument in expected.items()):
                yield field, expected, actual, None
        elif expected is UNSET or actual is UNSET:
            if expected is not actual:
                yield field, expected, actual, None
        elif (kind := json_type(expected)) != json_type(actual):
            yield field, expected, actual, None
        elif kind == "object":
            for key in expected if self.subset else expected | actual:
                inner = f"{field}.{key}" if field else key
                yield from self._differences(expected.get(key, UNSET), actual.get(key, UNSET), inner)
        elif kind == "array":
            if len(expected) != len(actual):
                yield field, expected, actual, f"expected a list of {len(expected)}, got one of {len(actual)}"
            for index, (wanted, found) in enumerate(zip(expected, actual, strict=False)):
                yield from self._differences(wanted, found, f"{field}[{index}]")
        elif expected != actual:
            yield field, expected, actual, None

    def _satisfies(self, name: str, argument: Any, actual: Any) -> bool:
        if name == "$literal":
            return replace(self, literal=True).matches(argument, actual)
        if actual is UNSET:
            return name == "$absent" or (self.absent_is_null and (name, argument) == ("$type", "null"))
        if name == "$unordered":
            return json_type(actual) == "array" and self.matches_in_any_order(argument, actual)
        return satisfies(name, argument, actual)

    def matches_in_any_order(self, expected: Sequence[Any], actual: Sequence[Any]) -> bool:
        return len(expected) == len(actual) and not unassigned(expected, actual, self.matches)


WHOLE = Comparer()
SUBSET = Comparer(subset=True)
ROWS = Comparer(absent_is_null=True)
