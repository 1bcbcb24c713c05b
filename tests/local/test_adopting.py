"""`harness init --adopt`."""

import json
from functools import reduce

from support import EXACT, TRIVIAL, event, lines, write

from harness.load.project import Project
from harness.workflows.adopt import MOVED_KEYS, STILL_SET

THEIR_COMMON = """
# export COMMENTED=1
export APP_ROOT="${APP_ROOT:-two words}" SECOND=$(echo not named)
if [[ -z "${IMAGE:-}" ]]; then IMAGE=app; fi
: "${PORT:=80}"
export REPO_ROOT lower
compose() { docker compose -p "agent-${SCENARIO_ID}" "$@"; }
own_helper() { local URL=x; }
function other { :; }
"""


def test_adopting_keeps_what_was_there_and_names_what_is_lost(repo):
    runner = "PHASE=up\ndeclare -x FROM_RUNNER=1\n"
    write(repo.e2e, {"lib/common.sh": THEIR_COMMON, "run-scenario.sh": runner})
    write(repo.root, {"scripts/report.py": "print(result['missing_count'], result['passed'])"})
    repo.scenario("s", TRIVIAL | {"verify.sh": "printenv " + " ".join(STILL_SET)})
    repo.run("init").expect(2, "--adopt")
    repo.run("init", "--adopt").expect(
        0,
        "lacks other, own_helper;",
        "common.sh does not set APP_ROOT, IMAGE, PORT, SECOND, lower;",
        "run-scenario.sh does not set FROM_RUNNER;",
        "missing_count is now oracle.sink.counts.missing",
        "scripts/report.py names missing_count\n",
    )
    assert (repo.e2e / "lib/common.sh.orig").read_text() == THEIR_COMMON.lstrip()
    assert Project.at(repo.root).settings.project_name == "agent-{id}"
    repo.run("run", "s").expect(0)


def test_each_moved_key_is_where_adopting_says(repo):
    files = {"oracle.json": EXACT, "expected_rows.json": [event(1)], "rows": lines([event(1)])}
    copy = 'cp "$SCENARIO_DIR/rows" "$E2E_RESULTS_DIR/captured.ndjson"'
    repo.scenario("s", files | {"run_workload.sh": copy})
    repo.run("run", "s").expect(0)
    found = {old: reduce(dict.__getitem__, new.split("."), repo.result("s")) for old, new in MOVED_KEYS.items()}
    assert (found["policy"], found["actual_count"]) == (json.loads(EXACT)["policy"], 1)
