"""`harness run` against the scripts that people write instead."""

import json
import shutil
import subprocess

from bench.measure import BASELINES, HARNESS, PYTHON, ROOT, Cost, faster, once, repository, side_by_side, slower, write

IMAGE = "scenario-harness-services:1"
TRIVIAL = {"run_workload.sh": "true", "verify.sh": "test -d ."}


def named_calls(scenarios):
    for count in (1, 100):
        directory = shutil.copytree(ROOT / "tests/e2e/scenarios/compose-payments", scenarios / f"named-{count}")
        approved = (directory / "tests/approved.yaml").read_text()
        shutil.rmtree(directory / "tests")
        write(directory, {f"tests/t{number}.yaml": approved for number in range(count)})
    many, one = side_by_side([HARNESS, "run", "named-100"], [HARNESS, "run", "named-1"], rounds=3)
    yield slower("100 Tests that each expect named calls, in Compose", many, one, "1 Test", 1.5)


def one_test_again(directory):
    root = shutil.copytree(ROOT / "examples/shop", directory / "shop", ignore=shutil.ignore_patterns("results"))
    subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)
    run = [HARNESS, "run", "shop", f"--repo-root={root}"]
    (fresh,) = side_by_side(run, rounds=3)
    once([*run, "--keep"])
    try:
        (again,) = side_by_side([*run, "--test", "order[one]"])
    finally:
        once([HARNESS, "down", f"--repo-root={root}"])
    yield faster("One Test again, on a kept stack", again, fresh, "a fresh run of the shop", 10)


def rows(directory):
    yield from one_test_again(directory)
    scenarios = repository(directory)
    nginx = shutil.copytree(ROOT / "tests/e2e/scenarios/compose-nginx", scenarios / "compose-nginx")
    same = shutil.copytree(BASELINES / "compose-own-capture", scenarios / "compose-own-capture")
    for name in ("nginx.conf", "rsyslog.conf"):
        shutil.copy(nginx / name, same)
    script, floor = ["bash", BASELINES / "script.sh", same], ["bash", BASELINES / "floor.sh"]
    built_in, unchanged, plain, tuned, least, by_api, by_pytest = side_by_side(
        [HARNESS, "run", nginx.name],
        [HARNESS, "run", same.name],
        [*script, "3", "10"],
        [*script, "0.5", "0"],
        [*floor, nginx],
        [PYTHON, "-c", "import harness; assert harness.run_scenario('compose-nginx').passed"],
        [PYTHON, "-m", "pytest", nginx],
    )
    yield faster("nginx scenario, built-in sink", built_in, plain, "plain script", 7)
    yield faster("the same", built_in, tuned, "tuned script", 2)
    yield faster("nginx scenario, the script's files unchanged", unchanged, plain, "plain script", 4)
    phases = json.loads((directory / "tests/e2e/results/compose-nginx/result.json").read_text())["phases"]
    spent = ", ".join(f"{phase['name']} {phase['seconds']:.2f}" for phase in phases)
    yield slower(f"nginx scenario ({spent})", built_in, least, "the engine's floor")
    yield slower("the same, from Python", by_api, built_in, "the command")
    yield slower("the same, from pytest", by_pytest, built_in, "the command")

    yield from named_calls(scenarios)
    lossy = shutil.copytree(nginx, scenarios / "lossy")
    write(
        lossy,
        {
            "rsyslog.conf": (nginx / "rsyslog.conf")
            .read_text()
            .replace("template(", "if $!seq == 3 then stop\ntemplate(", 1)
        },
    )
    (lost,) = side_by_side([HARNESS, "run", "lossy"], rounds=3, exit_codes=[1])
    yield slower("A run that lost an event in mid-stream", lost, Cost(30, 0), "its deadline", 0.25)

    check = {"test": ["CMD", "true"], "interval": "2s"}
    ten = {f"app{n}": {"image": IMAGE, "command": ["sleep", "600"], "healthcheck": check} for n in range(10)}
    write(scenarios / "ten", TRIVIAL | {"compose.yaml": json.dumps({"services": ten})})
    yield slower(
        "10 services with healthchecks",
        *side_by_side([HARNESS, "run", "ten"], [*floor, scenarios / "ten"], rounds=3),
        "the engine's floor",
    )

    image = {
        "compose.yaml": "services: {app: {build: image}}",
        "image/Dockerfile": f'FROM {IMAGE}\nCMD ["sleep", "600"]',
    }
    write(scenarios / "_built", TRIVIAL | image | {"scenario.yaml": "tags: [built]"})
    write(scenarios, {f"built-{n}/scenario.yaml": "extends: ../_built" for n in range(20)})
    apart = ["bash", "-ec", f'for n in {{0..19}}; do "{HARNESS}" run built-$n; done']
    one_by_one, suite = side_by_side(apart, [HARNESS, "run", "--tag=built", "--jobs=4"], rounds=1)
    builds = sum(IMAGE in log.read_text() for log in directory.glob("tests/e2e/results/built-*/logs/up.log"))
    yield faster(f"20 scenarios that share a build, 4 at once ({builds} build)", suite, one_by_one, "20 commands")
