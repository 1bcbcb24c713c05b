"""Where an actual value differs from an expected one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec import UNSET

from harness.matching.assignment import unassigned
from harness.matching.json import NOT_JSON, as_text, bounded, brief, decode, same_number
from harness.matching.operators import BOUNDS, is_matcher, json_type
from harness.matching.patterns import search
from harness.model.result import Deviation

_CONTAINERS = ("object", "array")


class Inapplicable(Deviation, frozen=True):
    """What came has another form than the pattern can read, so this does not show that it is something else."""


def deviation(field: str, expected: Any, actual: Any, why: str | None = None, *, applies: bool = True) -> Deviation:
    why = why or f"expected {brief(expected)}, got {brief(actual)}"
    return (Deviation if applies else Inapplicable)(field, bounded(expected), bounded(actual), f"{field}: {why}")


class _Difference(NamedTuple):
    field: str
    expected: Any
    actual: Any
    why: str | None = None
    applies: bool = True


def _all(answers: Iterable[bool | None]) -> bool | None:
    """None is for what cannot be told."""
    seen = set()
    for answer in answers:
        if answer is False:
            return False
        seen.add(answer)
    return None if None in seen else True


def _not(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def _any(answers: Iterable[bool | None]) -> bool | None:
    return _not(_all(map(_not, answers)))


def _spelled(text: str) -> Any:
    """The number or switch that a text spells, or else the text."""
    with suppress(*NOT_JSON):
        if json_type(value := decode(text.strip().removeprefix("+"))) in ("number", "boolean"):
            return value
    digits = text.strip()
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 100 else text


def _is_same_scalar(one: Any, other: Any) -> bool:
    kind = json_type(one)
    return kind == json_type(other) and (same_number(one, other) if kind == "number" else bool(one == other))


@dataclass(frozen=True)
class Comparer:
    """UNSET stands for a value that is absent. With `all_text`, a text may stand for the number that it spells."""

    subset: bool = False
    absent_is_null: bool = False
    all_text: bool = False
    literal: bool = False

    def matches(self, expected: Any, actual: Any) -> bool:
        return next(self._differences(expected, actual, ""), None) is None

    def differences(self, expected: Any, actual: Any, field: str) -> Iterator[Deviation]:
        return (deviation(*found[:4], applies=found.applies) for found in self._differences(expected, actual, field))

    def holds(self, expected: Any, actual: Any) -> bool | None:
        """None where the pattern cannot be applied to what came."""
        return _all(False if found.applies else None for found in self._differences(expected, actual, ""))

    def _differences(self, expected: Any, actual: Any, field: str) -> Iterator[_Difference]:
        if self.absent_is_null:
            expected = UNSET if expected is None else expected
            actual = UNSET if actual is None else actual
        if not self.literal and is_matcher(expected):
            if not (holds := _all(self._satisfies(name, argument, actual) for name, argument in expected.items())):
                yield _Difference(field, expected, actual, None, holds is not None)
        elif expected is UNSET or actual is UNSET:
            if expected is not actual:
                yield _Difference(field, expected, actual)
        elif (kind := json_type(expected)) != json_type(actual):
            yield from self._of_another_type(expected, actual, field)
        elif kind == "object":
            for key in expected if self.subset else expected | actual:
                inner = f"{field}.{key}" if field else key
                yield from self._differences(expected.get(key, UNSET), actual.get(key, UNSET), inner)
        elif kind == "array":
            if len(expected) != len(actual):
                yield _Difference(
                    field, expected, actual, f"expected a list of {len(expected)}, got one of {len(actual)}"
                )
            for index, (wanted, found) in enumerate(zip(expected, actual, strict=False)):
                yield from self._differences(wanted, found, f"{field}[{index}]")
        elif not _is_same_scalar(expected, actual):
            yield _Difference(field, expected, actual)

    def _of_another_type(self, expected: Any, actual: Any, field: str) -> Iterator[_Difference]:
        if self.all_text and isinstance(actual, str) and json_type(expected) not in _CONTAINERS:
            if not _is_same_scalar(expected, _spelled(actual)):
                yield _Difference(field, expected, actual)
        elif self.all_text and isinstance(actual, str) and json_type(expected) == "array":
            yield from self._differences(expected, [actual], field)
        else:
            nested = {json_type(expected), json_type(actual)} & set(_CONTAINERS)
            alike = nested or _is_same_scalar(_spelled(as_text(expected)), _spelled(as_text(actual)))
            yield _Difference(field, expected, actual, None, None in (expected, actual) or not alike)

    def _satisfies(self, name: str, argument: Any, actual: Any) -> bool | None:
        if name == "$literal":
            return replace(self, literal=True).holds(argument, actual)
        if name == "$not":
            return _not(self.holds(argument, actual))
        if name == "$in":
            return _any(self.holds(choice, actual) for choice in argument)
        if actual is UNSET:
            return name == "$absent" or (self.absent_is_null and (name, argument) == ("$type", "null"))
        if name in ("$any", "$absent"):
            return name == "$any"
        if name == "$type":
            values = (actual, _spelled(actual)) if self.all_text and isinstance(actual, str) else (actual,)
            return any(_is_of_type(value, argument) for value in values)
        return False if actual is None else self._reads(name, argument, actual)

    def _reads(self, name: str, argument: Any, actual: Any) -> bool | None:
        """The matchers that take only some types."""
        if name in BOUNDS:
            number = _spelled(actual) if self.all_text and isinstance(actual, str) else actual
            return BOUNDS[name](_exact(number), _exact(argument)) if json_type(number) == "number" else None
        kind = json_type(actual)
        if name == "$length":
            return WHOLE.matches(argument, len(actual)) if kind in (*_CONTAINERS, "string") else None
        if kind == "string" and name == "$regex":
            return search(argument, actual) is not None
        if kind == "string" and name == "$contains":
            return None if json_type(argument) in _CONTAINERS else as_text(argument) in actual
        if kind != "array" or name == "$regex":
            return None
        if name == "$unordered":
            return self.holds_in_any_order(argument, actual)
        answers = (self.holds(argument, item) for item in actual)
        # Of an empty list, anything would hold.
        return _any(answers) if name == "$contains" else bool(actual) and _all(answers)

    def holds_in_any_order(self, expected: Sequence[Any], actual: Sequence[Any]) -> bool | None:
        if len(expected) != len(actual):
            return False
        if not unassigned(expected, actual, self.matches):
            return True
        return False if unassigned(expected, actual, lambda *pair: self.holds(*pair) is not False) else None


def _exact(number: Any) -> Any:
    return Decimal(repr(number)) if isinstance(number, float) else number


def _is_of_type(value: Any, wanted: str) -> bool:
    kind = json_type(value)
    is_whole = kind == "number" and (
        value == value.to_integral_value() if isinstance(value, Decimal) else value % 1 == 0
    )
    return kind == wanted or (wanted == "integer" and is_whole)


WHOLE = Comparer()
SUBSET = Comparer(subset=True)
TEXT = Comparer(all_text=True)
ROWS = Comparer(absent_is_null=True)
