"""A throwaway repository, and the real command run in it."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

ROOT = Path(__file__).parents[1]
IMAGE = "scenario-harness-services:1"
HARNESS = [sys.executable, "-P", "-m", "harness"]
SINK = "sinks: [{name: capture, protocol: tcp-json, port: 9000}]\n"
QUICK = "settle: {quiet: 100ms, deadline: 4s}\n"
EXACT = '{"policy": "exact_once_ordered"}'
COMMON = 'source "$REPO_ROOT/tests/e2e/lib/common.sh"\n'
# A scenario that passes, and needs nothing.
TRIVIAL = {"run_workload.sh": "true", "verify.sh": "test -d ."}


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def tool(*names):
    search = os.pathsep.join([str(ROOT / ".tools/bin"), os.path.dirname(sys.executable), os.environ["PATH"]])
    found = next(filter(None, (shutil.which(name, path=search) for name in names)), None)
    require(found, names[0])
    return found


def write(directory, files):
    for name, content in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = dedent(content).lstrip("\n").encode()
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return Path(directory)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def free_port():
    """Below the range that the kernel hands out, and in a block of this worker's own."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    while True:
        free_port.count += 1
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port := 20000 + worker % 10 * 1000 + free_port.count % 1000)):
                return port


free_port.count = 0


def eventually(holds, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def event(seq, source="app", scenario="s", **fields):
    return {"scenario": scenario, "source_id": source, "event_id": f"{scenario}:{seq}", "seq": seq, **fields}


def lines(rows):
    return b"".join((row if isinstance(row, bytes) else json.dumps(row).encode()) + b"\n" for row in rows)


def docker(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True, text=True, check=True).stdout.strip()


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def said(self):
        return self.out + self.err

    def expect(self, code, *phrases):
        assert self.code == code, self.said
        assert 'File "' + str(ROOT / "harness") not in self.said, self.said
        for phrase in phrases:
            assert phrase in self.said, self.said
        return self


class Repo:
    def __init__(self, root, state):
        self.root, self.state = root, state
        self.e2e = root / "tests/e2e"
        (self.e2e / "scenarios").mkdir(parents=True)
        shutil.copytree(ROOT / "tests/e2e/lib", self.e2e / "lib")
        shutil.copy(ROOT / "tests/e2e/run-scenario.sh", self.e2e)
        self.env = {**os.environ, "HARNESS_RELAY_IMAGE": IMAGE}
        self.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

    def scenario(self, name, files):
        return write(self.e2e / "scenarios" / name, files)

    def copy(self, *names):
        for name in names:
            directory = shutil.copytree(ROOT / "tests/e2e/scenarios" / name, self.e2e / "scenarios" / name)
        return directory

    def spawn(self, *arguments, env=None, program=HARNESS, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": self.root}
        return subprocess.Popen([*program, *map(str, arguments)], env=self.env | (env or {}), **pipes | options)

    def run(self, *arguments, **options):
        return finish(self.spawn(*arguments, **options))

    def results(self, name):
        return self.e2e / "results" / name

    def result(self, name):
        return json.loads((self.results(name) / "result.json").read_text())

    def processes(self):
        found = []
        for process in psutil.process_iter(["environ", "status", "cmdline"]):
            env = process.info["environ"] or {}
            ours = env.get("HARNESS_STATE_DIR") == str(self.state) and process.pid != os.getpid()
            if ours and process.info["status"] != psutil.STATUS_ZOMBIE:
                found.append(process)
        return found

    def owner(self):
        return next(process for process in self.processes() if "harness.owner.server" in process.info["cmdline"])

    def on_engine(self, kinds=("container", "network", "volume")):
        label = f"label=scenario-harness.home={socket.gethostname()}:{self.state}"
        listings = ([kind, "ls", "-q", "--filter", label, *["-a"] * (kind == "container")] for kind in kinds)
        return [name for listing in listings for name in docker(*listing).split()]


def finish(process):
    out, err = process.communicate(timeout=180)
    return Ran(process.returncode, out, err)


def doc_blocks(page):
    """Each fenced block: its language, the file that its first line names, and the rest."""
    return re.findall(r"(?ms)^```(\w+)\n(?:(?:#|//) ([\w./-]+)\n)?(.*?)^```", (ROOT / page).read_text())


@contextmanager
def busy_cores(count):
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
