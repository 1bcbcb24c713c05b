"""`harness oracle` against a script that only parses the same two files."""

import json
import random
from multiprocessing import Process

from bench.measure import BASELINES, HARNESS, PYTHON, once, side_by_side, slower, verdict

ORACLE = [HARNESS, "oracle", "--config=oracle.json", "--expected=expected.json", "--actual=captured.ndjson"]
PARSE = [PYTHON, BASELINES / "parse_only.py", "expected.json", "captured.ndjson"]
WORDS = ["order placed", "Zahlung bestätigt", "支払い完了", "cache miss", "retrying upstream"]


def generate(count, shape):
    """Captured rows have extra fields, another key order and other spacing. 1% are lost and 1% repeated."""
    chance, arrived = random.Random(1), []
    with open("oracle.json", "w") as config:
        json.dump(
            {
                "policy": "exact_once_ordered",
                "source_key": "source_id",
                "selector": {"field": "scenario", "value": "bench"},
            },
            config,
        )
    with open("expected.json", "w") as expected, open("captured.ndjson", "w") as captured:
        for number in range(count):
            seq = number // 8 + 1
            row = {"scenario": "bench", "source_id": f"app-{number % 8}", "event_id": f"bench:{seq}", "seq": seq}
            row |= {"level": "INFO", "message": f"{chance.choice(WORDS)} {chance.getrandbits(32)}"}
            if shape == "nested":
                row["http"] = {"status": 200, "took": round(chance.random(), 3), "tags": ["a", {"b": seq}]}
            expected.write(("," if number else "[") + json.dumps(row) + "\n")
            extra = {"host": "node-1", "timestamp": f"2027-01-04T10:00:00.{number:09}Z"}
            line = json.dumps(extra | dict(reversed(row.items())), separators=(",", ":"), ensure_ascii=False) + "\n"
            copies = 0 if shape == "total loss" else chance.choices([0, 2, 1], [1, 1, 98])[0]
            arrived.extend([line] * copies) if shape == "shuffled" else captured.write(line * copies)
        chance.shuffle(arrived)
        captured.writelines(arrived)
        expected.write("]")


def prepare(count, shape=""):
    # Elsewhere, or this process's size would count towards each child's peak.
    process = Process(target=generate, args=(count, shape))
    process.start()
    process.join()


def rows(directory):
    prepare(1_000_000)
    api = [PYTHON, "-c", "import harness; harness.judge('oracle.json', 'expected.json', 'captured.ndjson')"]
    ours, stored, by_api, theirs = side_by_side(
        ORACLE, [*ORACLE, "--results-dir=out"], api, PARSE, rounds=3, exit_codes=[1, 1]
    )
    yield slower("Oracle, 1M rows", ours, theirs, "only parsing", 0.85)
    share = ours.mebibytes / theirs.mebibytes
    yield (
        "the same, peak memory",
        f"{ours.mebibytes:.0f} MiB",
        f"{theirs.mebibytes:.0f} MiB",
        f"{share:.2f}x",
        verdict(0.3, share <= 0.3),
    )
    yield slower("the same, storing the evidence", stored, theirs, "only parsing", 0.85)
    yield slower("the same, from Python", by_api, theirs, "only parsing")
    for count, shape in ((1000, ""), (1_000_000, "nested"), (1_000_000, "shuffled"), (1_000_000, "total loss")):
        prepare(count, shape)
        costs = side_by_side(ORACLE, PARSE, rounds=5 if count == 1000 else 1, exit_codes=[1])
        yield slower(f"Oracle, {count:,} rows {shape}".strip(), *costs, "only parsing")
    prepare(10_000_000)
    large = once(ORACLE, 1)
    yield slower(f"Oracle, 10M rows ({large.mebibytes:.0f} MiB)", large, ours, "1M rows")
