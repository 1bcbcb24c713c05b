"""Real servers whose healthcheck passes before they serve. Each dependant tries to connect once, and dies if it cannot."""

import pytest
from stacks import run_in, stack
from support import ROOT

pytestmark = pytest.mark.engine

SHOP, RABBITMQ = "scenario-harness-shop:1", "scenario-harness-rabbitmq:1"


def comes_up_ten_times(repo, server, connect, answer, files):
    client = {
        "image": server["image"],
        "init": True,
        "command": ["sh", "-c", '"$$@" > /tmp/part && mv /tmp/part /tmp/answer && exec sleep 600', "sh", *connect],
        "depends_on": {"server": {"condition": "service_healthy"}},
    }
    check = run_in("client", "until [ -e /tmp/answer ]; do sleep 0.1; done; cat /tmp/answer", answer)
    repo.scenario("real", {**stack({"server": server, "client": client}), "tests/connected.yaml": check, **files})
    runs = [repo.run("run", "real") for _ in range(10)]
    # A run that had to bring its stack up again is green too, but took the server for ready too soon.
    bad = [ran.said for ran in runs if ran.code or "engine's timing" in ran.said]
    print(f"{len(runs) - len(bad)} of {len(runs)} came up at the first try")
    assert not bad, bad[0]


def test_postgresql_with_a_temporary_server_first(repo):
    server = {
        "image": SHOP,
        "entrypoint": ["bash", "/entrypoint.sh"],
        "stop_signal": "SIGINT",
        "environment": {"POSTGRES_DB": "app", "POSTGRES_PASSWORD": "app"},
        "expose": [5432],
        "volumes": ["./entrypoint.sh:/entrypoint.sh:ro", "./seed.sql:/docker-entrypoint-initdb.d/seed.sql:ro"],
        "healthcheck": {"test": ["CMD", "pg_isready"]},
    }
    files = {
        "entrypoint.sh": (ROOT / "examples/shop/db/entrypoint.sh").read_text(),
        # pg_isready passes on the temporary server for as long as this takes.
        "seed.sql": "select pg_sleep(2); create table seeded as select 'seeded' as word;",
    }
    connect = ["psql", "postgresql://postgres:app@server/app", "-Atc", "select word from seeded"]
    comes_up_ten_times(repo, server, connect, "seeded", files)


def test_rabbitmq_whose_ping_passes_before_it_listens(repo):
    server = {
        "image": RABBITMQ,
        "init": True,
        "user": "rabbitmq",
        "command": ["/usr/lib/rabbitmq/bin/rabbitmq-server"],
        "expose": [4369, 5671, 5672, 15691, 15692, 25672],
        "volumes": ["./rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf:ro"],
        "healthcheck": {"test": ["CMD", "/usr/lib/rabbitmq/bin/rabbitmq-diagnostics", "-q", "ping"]},
    }
    declare = "import pika; print(pika.BlockingConnection(pika.ConnectionParameters('server')).channel().queue_declare('jobs').method.queue)"
    comes_up_ten_times(repo, server, ["python3", "-c", declare], "jobs", {"rabbitmq.conf": "loopback_users = none\n"})
