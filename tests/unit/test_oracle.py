import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import event, lines

import harness
from harness.oracle.rules import KINDS

ONCE, ANY_ORDER = "exact_once_ordered", "exact_once_unordered"
REPEATS, ANYTHING = "at_least_once_bounded_duplicates", "at_least_once_unordered"


def judge(expected, actual, policy=ONCE, source=None, mutate=False, **config):
    Path("oracle.json").write_text(json.dumps({"policy": policy, **config}))
    Path("expected.ndjson").write_bytes(lines(expected))
    Path("actual.ndjson").write_bytes(actual if isinstance(actual, bytes) else lines(actual))
    if source is not None:
        Path("source.json").write_text(json.dumps(source))
    source_file = None if source is None else "source.json"
    return harness.judge("oracle.json", "expected.ndjson", "actual.ndjson", source=source_file, mutate=mutate)


def found(result):
    return {kind: count for kind in KINDS if (count := result.oracle.sink.counts[kind])}


def events(*seqs, **fields):
    return [event(seq, **fields) for seq in seqs]


@pytest.mark.parametrize(
    ("arrived", "findings", "passing"),
    [
        ((1, 2, 3), {}, {ONCE, ANY_ORDER, REPEATS, ANYTHING, "at_most_once"}),
        ((3, 1, 2), {"reordered": 1}, {ANY_ORDER, ANYTHING, "at_most_once"}),
        ((1, 2, 1, 2, 3), {"duplicate": 2}, {REPEATS, ANYTHING}),
        ((1, 1, 1, 1, 1, 2, 3), {"duplicate": 4}, set()),
        ((2, 1, 2, 3), {"duplicate": 1, "reordered": 1}, {ANYTHING}),
        ((1, 3), {"missing": 1}, {"at_most_once"}),
        ((3,), {"missing": 2}, set()),
        ((1, 1, 3), {"missing": 1, "duplicate": 1}, set()),
        ((1, 2, 3, 4), {"unexpected": 1}, set()),
    ],
)
def test_each_policy_tolerates_only_its_own_findings(arrived, findings, passing):
    for policy in (ONCE, ANY_ORDER, REPEATS, ANYTHING, "at_most_once"):
        result = judge(events(1, 2, 3), events(*arrived), policy, max_missing_rows=1)
        assert (found(result), result.passed) == (findings, policy in passing), policy


def test_reordered_counts_the_fewest_moves():
    assert found(judge(events(1, 2, 3, 4, 5, 6), events(4, 5, 6, 1, 2, 3))) == {"reordered": 3}


def test_total_loss_is_never_tolerated():
    result = judge(events(1, 2), [], "at_most_once", max_missing_rows=5)
    assert not result.passed
    assert "nothing arrived at all" in result.reason


def test_sources_may_interleave_only_with_a_source_key():
    expected = [*events(1, 2, source="a"), *events(1, 2, source="b")]
    arrived = [expected[index] for index in (2, 0, 3, 1)]
    assert judge(expected, arrived, source_key="source_id").passed
    assert not judge(expected, arrived).passed


def test_digits_in_an_order_key_sort_as_numbers():
    assert judge(events(10000, 9999), events(9999, 10000), order_key="event_id").passed
    assert not judge(events(10000, 9999), events(10000, 9999), order_key="event_id").passed


@pytest.mark.parametrize(
    ("wanted", "written", "equal"),
    [
        ("1", "1.0", True),
        ("100", "1e2", True),
        ("1", "true", False),
        ("0", "false", False),
        ("1", '"1"', False),
        ("9007199254740993", "9007199254740992", False),
        ("9007199254740993", "9007199254740993.0", True),
        ("18446744073709551617", "18446744073709551616", False),
        ("18446744073709551617", "18446744073709551617", True),
        ('{"a":1,"b":[2]}', '{"b": [2.0], "a": 1}', True),
        ('{"a":null}', "{}", True),
        ("[1,2]", "[2,1]", False),
        ('"a\u2028é"', '"a\\u2028\\u00e9"', True),
        ('{"$regex":"^20"}', '"2027"', True),
        ('{"$regex":"^20"}', '"1999"', False),
        ('{"$any":true}', '{"$any":true}', True),
        ('{"$gte":1}', '{"$gte":1}', False),
    ],
)
def test_values_compare_as_json(wanted, written, equal):
    row = '{"event_id": "e:1", "v": %s}'
    result = judge([(row % wanted).encode()], [(row % written).encode()])
    assert found(result) == ({} if equal else {"altered": 1})


def test_identities_compare_as_json_too():
    assert judge([{"event_id": 1}], [{"event_id": 1.0}]).passed
    assert found(judge([{"event_id": 1}], [{"event_id": True}])) == {"missing": 1, "unexpected": 1}


def test_an_alteration_names_the_field_and_both_values():
    result = judge(events(1, 2), [event(1), event(2) | {"seq": "2"}], REPEATS)
    assert found(result) == {"altered": 1}
    assert 'seq: expected 2, got "2"' in result.reason


def test_a_garbled_copy_fails_even_where_duplicates_are_tolerated():
    assert not judge(events(1, m="a"), [event(1, m="a"), event(1, m="b")], REPEATS).passed


@pytest.mark.parametrize(
    "line", [b'{"event_id": "s:', b'{"a": "\xff"}', b"[1]", b"7", b'{"a":' * 100_000], ids=range(5)
)
def test_a_line_that_is_no_object_is_malformed(line):
    result = judge(events(1), [event(1), b"", line], ANYTHING)
    assert found(result) == {"malformed": 1}
    assert "line 3" in result.reason


def test_a_capture_as_windows_saves_it():
    assert judge(events(1, 2), b"\xef\xbb\xbf" + lines([event(1), b"", event(2)]).replace(b"\n", b"\r\n")[:-2]).passed


@pytest.mark.parametrize(("policy", "passes"), [(ONCE, False), (ANY_ORDER, False), (REPEATS, True)])
def test_only_exact_policies_fail_on_a_fragment(policy, passes):
    Path("actual.truncated").write_text('{"half\n')
    result = judge(events(1), events(1), policy)
    assert (found(result), result.passed) == ({"truncated": 1}, passes)


def test_a_selector_ignores_other_scenarios_but_not_a_row_that_lost_its_field():
    selector = {"field": "scenario", "value": "s"}
    result = judge(events(1), [event(1, scenario="other"), event(1)], selector=selector)
    assert result.passed
    assert result.oracle.sink.counts["ignored"] == 1
    assert found(judge(events(1), [event(1) | {"scenario": None}], selector=selector)) == {"altered": 1}
    assert "matched none" in judge(events(1), events(1, scenario="x"), selector=selector).reason


def test_wrapped_and_renamed_rows():
    arrived = [{"record": event(1, log={"msg": "hi"})}]
    assert judge(events(1, message="hi"), arrived, actual_root="record", actual_fields={"message": "log.msg"}).passed
    assert not judge(events(1, message="hi"), arrived, actual_root="record").passed


def test_a_key_is_literal_before_it_is_a_path():
    assert judge([{"a.b": 1}], [{"a": {"b": 1}}]).passed
    assert not judge([{"a.b": 1}], [{"a.b": 2, "a": {"b": 1}}]).passed


def test_required_fields():
    assert found(judge(events(1), events(1), required_fields=["host"])) == {"incomplete": 1}


def test_source_rows_say_which_side_is_at_fault():
    result = judge(events(*range(1, 9)), events(1, 5, 6, 7), source=events(1, 2, 3, 4, 5, 6, 7))
    counts = result.oracle.sink.counts
    assert (counts["lost"], counts["never_emitted"]) == (3, 1)
    assert "seq 2-4 of source app were lost" in result.reason
    assert "seq 8 of source app was never emitted" in result.reason


def test_the_source_has_its_own_policy():
    assert not judge(events(1), events(1), source=events(1, 1)).passed
    assert judge(events(1), events(1), source=events(1, 1), source_policy=ANYTHING).passed


@pytest.mark.parametrize(
    ("expected", "config", "message"),
    [
        ([], {}, "allow_empty"),
        (events(1, message="a"), {"compare_keys": ["mesage"]}, "did you mean 'message'"),
        (events(1), {"identity_keys": ["id"]}, "no expected row has 'id'"),
        (events(1), {"order_key": "sequence"}, "no expected row has 'sequence'"),
        (events(1), {"source_key": "host"}, "no expected row has 'host'"),
        (events(1, 1), {}, "rows 1 and 2 are the same event"),
        (events(1), {"source_policy": ONCE}, "asks for source evidence"),
        (events(1), {"policy": "at_most_once"}, "needs max_missing_rows"),
        (events(1), {"compare_key": ["a"]}, "did you mean 'compare_keys'"),
        ([{}], {}, "no fields"),
    ],
    ids=[
        "no rows",
        "a compared key",
        "an identity key",
        "an order key",
        "a source key",
        "one identity twice",
        "no source",
        "no limit of losses",
        "a misspelt setting",
        "an empty row",
    ],
)
def test_never_green_on_nothing(expected, config, message):
    with pytest.raises(harness.Refused, match=message):
        judge(expected, expected, **config)


@pytest.mark.parametrize(
    ("logged", "lenient", "strict"),
    [
        (events(1, 1, 2), {"source_policy": REPEATS}, {"source_max_extra_rows": 0}),
        (events(1, 2), {}, {"source_required_fields": ["host"]}),
        ([event(1), event(2) | {"seq": 9}], {}, {"source_compare_keys": ["seq"]}),
        ([event(1), event(2) | {"seq": 9}], {}, {"source_identity_keys": ["seq"]}),
        (events(1, 2), {"source_policy": ONCE}, {"source_order_key": "rank"}),
    ],
)
def test_each_source_setting_can_turn_a_pass_red(logged, lenient, strict):
    rows = [event(1, rank=2), event(2, rank=1)]
    assert judge(rows, rows, source=logged, **lenient).passed
    assert not judge(rows, rows, source=logged, **lenient | strict).passed


def test_max_extra_rows_is_the_bound():
    assert [judge(events(1), events(1, 1, 1), REPEATS, max_extra_rows=n).passed for n in (1, 2)] == [False, True]


def test_expecting_nothing_still_fails_on_something():
    assert judge([], [], allow_empty=True).passed
    assert not judge([], events(1), allow_empty=True).passed


def test_mutation_shows_a_field_that_is_not_compared():
    rows = events(1, 2, 3, message="m")
    strong = judge(rows, rows, mutate=True)
    assert strong.passed
    assert {m.kind for m in strong.oracle.mutations if m.caught} == {"drop", "repeat", "swap", "invent", "alter"}
    assert judge(rows, rows, ANYTHING, mutate=True).passed
    weak = judge(rows, rows, mutate=True, compare_keys=["seq"])
    assert (weak.status, "garbage in 'message'" in weak.reason) == ("failed", True)


def test_reports_stay_small_however_bad_the_run():
    expected = [event(seq, source=f"s{seq % 500}", message="a") for seq in range(30_000)]
    arrived = [row | {"message": "x" * 5000} for row in expected[:3000:2]] + [b"junk" * 1000] * 2000
    judge(expected, [*arrived, *events(*range(2000), source="new")])
    harness.judge("oracle.json", "expected.ndjson", "actual.ndjson", results_dir="out")
    assert all(Path("out", name).stat().st_size < 100_000 for name in ("result.json", "summary.md", "report.html"))


def test_a_stored_judgement_can_be_repeated_and_spares_other_files():
    first = judge(events(1, 2), events(1), source=events(1, 2))
    harness.judge("oracle.json", "expected.ndjson", "actual.ndjson", source="source.json", results_dir="out")
    assert harness.judge_stored("out").oracle == first.oracle
    Path("mine").mkdir()
    Path("mine/captured.ndjson").write_text("precious")
    harness.judge("oracle.json", "expected.ndjson", "actual.ndjson", results_dir="mine")
    assert Path("mine/captured.ndjson").read_text() == "precious"


def longest_rising(numbers):
    best = []
    for index, number in enumerate(numbers):
        best.append(1 + max((best[i] for i in range(index) if numbers[i] < number), default=0))
    return max(best, default=0)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 7), st.sampled_from(["ok"] * 5 + ["bad"])), max_size=30)
)
def test_agrees_with_a_naive_model(deliveries):
    expected = [event(seq, source, message="ok") for source in "abc" for seq in range(1, 7)]
    known = [(source, seq) for source, seq, _ in deliveries if seq < 7]
    firsts = list(dict.fromkeys(known))
    streams = [[seq for source, seq in firsts if source == name] for name in "abc"]
    model = Counter(
        missing=18 - len(firsts),
        duplicate=len(known) - len(firsts),
        unexpected=len(deliveries) - len(known),
        altered=sum(seq < 7 and message == "bad" for _, seq, message in deliveries),
        reordered=sum(len(stream) - longest_rising(stream) for stream in streams),
    )
    arrived = [event(seq, source, message=message) for source, seq, message in deliveries]
    result = judge(expected, arrived, "at_most_once", source_key="source_id", max_missing_rows=12)
    assert found(result) == +model
    assert result.passed == (model["missing"] <= 12 and not model["duplicate"] + model["unexpected"] + model["altered"])
