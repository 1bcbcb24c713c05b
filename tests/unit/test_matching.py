from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.matching.compare import SUBSET, WHOLE
from harness.matching.multimap import multimap_differences


@pytest.mark.parametrize(
    ("expected", "fits", "does_not"),
    [
        ({"$regex": "^a.c$"}, "abc", "abcd"),
        ({"$regex": "1"}, "1", 1),
        ({"$type": "integer"}, 2.0, True),
        ({"$type": "array"}, [], {}),
        ({"a": {"$any": True}}, {"a": None}, {}),
        ({"a": {"$absent": True}}, {}, {"a": None}),
        ({"a": None}, {"a": None}, {}),
        ({"$gte": 1, "$lte": 2}, 1.5, 3),
        ({"$gte": 1}, 1, "2"),
        ({"$unordered": [{"$any": True}, {"id": 1}]}, [{"id": 1}, {"id": 2}], [{"id": 2}, {"id": 2}]),
        ({"$unordered": [1, 1, 2]}, [2, 1, 1], [1, 2, 2]),
        ({"a": 1}, {"a": 1.0}, {"a": 1, "b": 2}),
    ],
)
def test_each_matcher_can_hold_and_fail(expected, fits, does_not):
    assert WHOLE.matches(expected, fits)
    assert not WHOLE.matches(expected, does_not)


def test_a_subset_allows_other_keys_at_any_depth():
    assert SUBSET.matches({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}], "d": 3})
    assert not SUBSET.matches({"a": [{"b": 1}]}, {"a": [{"b": 2}]})


def test_a_deviation_names_its_field():
    (found,) = WHOLE.differences({"items": [{}, {"price": 5}]}, {"items": [{}, {"price": 6}]}, "body")
    assert (found.field, found.expected, found.actual) == ("body.items[1].price", 5, 6)


def test_a_multimap_name_has_exactly_its_values_in_any_order():
    actual = {"accept": ["a", "b"], "other": ["x"]}
    assert not list(multimap_differences({"ACCEPT": ("b", "a")}, actual, "headers"))
    assert list(multimap_differences({"Accept": "a"}, actual, "headers"))


ENTRIES = st.integers(0, 3) | st.builds(lambda n: {"$gte": n}, st.integers(0, 3)) | st.just({"$lte": 1})


@given(st.lists(st.tuples(ENTRIES, st.integers(0, 3)), max_size=5))
def test_unordered_agrees_with_trying_every_order(pairs):
    expected, actual = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    possible = any(WHOLE.matches(expected, list(order)) for order in permutations(actual))
    assert WHOLE.matches({"$unordered": expected}, actual) == possible


@pytest.mark.parametrize(
    ("matcher", "holds", "fails"),
    [
        ({"$contains": "b"}, "abc", "ac"),
        ({"$contains": {"id": {"$gt": 1}}}, [{"id": 1}, {"id": 2}], [{"id": 1}]),
        ({"$length": 2}, [1, 2], "abc"),
        ({"$length": {"$gte": 1}}, {"a": 1}, []),
        ({"$each": {"$type": "integer"}}, [1, 2], [1, "2"]),
        ({"$each": 1}, [1], []),
        ({"$not": {"$regex": "^4"}}, "5111", "4111"),
        ({"$not": {"$regex": "^4"}}, None, 4111),
        ({"$in": [1, {"$regex": "a"}]}, "a", 2),
        ({"$literal": {"$any": True}}, {"$any": True}, 1),
    ],
    ids=["text", "item", "length", "bound", "each", "each of none", "not", "not of another type", "in", "literal"],
)
def test_a_matcher_holds_and_fails(matcher, holds, fails):
    assert (WHOLE.matches(matcher, holds), WHOLE.matches(matcher, fails)) == (True, False)
