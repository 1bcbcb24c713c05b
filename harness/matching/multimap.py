"""Headers, query strings and metadata as expectations."""

from collections.abc import Iterable, Iterator

from msgspec import UNSET

from harness.matching.compare import TEXT, deviation
from harness.model.result import Deviation
from harness.model.wire import ExpectedMultimap, Matcher

Values = dict[str, list[str]]


def grouped(pairs: Iterable[tuple[str, str]], *, any_case: bool = True) -> Values:
    values: Values = {}
    for name, value in pairs:
        values.setdefault(name.lower() if any_case else name, []).append(value)
    return values


def singly(values: Values) -> dict[str, str | list[str]]:
    """A name that was given once has its value, not a list."""
    return {name: given[0] if len(given) == 1 else given for name, given in values.items()}


def multimap_differences(
    expected: ExpectedMultimap, actual: Values, field: str, *, any_case: bool = True
) -> Iterator[Deviation]:
    """Each listed name has exactly its values, in any order. Other names are free."""
    for name, wanted in expected.items():
        found = actual.get(name.lower() if any_case else name, [])
        if isinstance(wanted, dict):
            holds = _all_satisfy(wanted, found)
        else:
            holds = TEXT.holds_in_any_order([wanted] if isinstance(wanted, str) else wanted, found)
        if not holds:
            shown = found[0] if len(found) == 1 and not isinstance(wanted, tuple) else found or UNSET
            yield deviation(f"{field}.{name}", wanted, shown, applies=holds is not None)


def _all_satisfy(matcher: Matcher, values: list[str]) -> bool | None:
    is_of_all = not values or "$unordered" in matcher
    return TEXT.holds(matcher, values or UNSET) if is_of_all else TEXT.holds({"$each": matcher}, values)
