"""Long, or hard on the engine. `make soak` runs these, one at a time."""

import json
import os
import random
import signal
import time
from collections import Counter

import pytest
from rsyslog import filtering, restarting
from stacks import service, stack
from support import TRIVIAL, busy_cores, edit, eventually, finish

pytestmark = pytest.mark.engine


def test_a_hundred_runs_with_random_signals(repo):
    for name in ("good", "lossy"):
        directory = repo.copy("compose-nginx")
        if name == "lossy":
            edit(directory / "rsyslog.conf", "template(", "if $!seq == 3 then stop\ntemplate(")
            edit(directory / "scenario.yaml", "tags:", "settle: {deadline: 2s}\ntags:")
        directory.rename(directory.with_name(name))
    chance = random.Random(1)
    outcomes = Counter()
    for batch in range(25):
        number = chance.choice([None, None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
        results = repo.root / f"out-{batch}"
        front = repo.spawn("run", "--all", "--repeat", 2, "--jobs", 4, env={"E2E_RESULTS_DIR": str(results)})
        if number:
            time.sleep(chance.uniform(0.3, 9))
            owners = [process for process in repo.processes() if "harness.owner.server" in process.info["cmdline"]]
            for victim in [front, *owners[: 2 * (number == signal.SIGKILL)]]:
                victim.send_signal(number)
        assert finish(front).code in (1, *((128 + number, -number) if number else ()))
        eventually(lambda: not repo.processes(), 15)
        assert not repo.on_engine()
        for file in results.glob("*/result.json"):
            result = json.loads(file.read_text())
            right = "passed" if result["scenario"] == "good" else "failed"
            stopped = number and ("interrupted" in result["reason"] or "was killed" in result["reason"])
            assert result["status"] == ("error" if stopped else right), result["reason"]
            outcomes[result["status"]] += 1
    print(dict(outcomes))
    assert outcomes.total() > 90


def test_a_safe_forwarder_survives_a_kill_twenty_times(repo):
    repo.copy("_forwarder", "compose-synthetic-restart")
    repo.run("run", "compose-synthetic-restart", "--repeat", 20, "--jobs", 2).expect(0, "20 of 20 passed")


def test_running_out_of_address_pools_queues(repo):
    count = 16  # Twice this is more than the engine's default pools hold.
    networks = {f"n{number}": {} for number in range(count)}
    repo.scenario("s", stack({"app": service(networks=list(networks))}, networks=networks) | TRIVIAL)
    repo.run("run", "s", "--repeat", 2, "-j", 2).expect(0, "waiting for another run to free a Docker network")


@pytest.mark.parametrize("files", [filtering, restarting], ids=["drop rule", "state file"])
@pytest.mark.parametrize("busy", [0, os.cpu_count()], ids=["idle", "all cores busy"])
def test_right_rsyslog_is_green_twenty_times(repo, files, busy):
    repo.copy("_forwarder")
    repo.scenario("s", files(True))
    with busy_cores(busy):
        repo.run("run", "s", "--repeat", 20, "--jobs", 4).expect(0, "20 of 20 passed")
