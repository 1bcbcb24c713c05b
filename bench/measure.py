"""Whole processes, timed in turn so that each meets the same machine."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BASELINES = ROOT / "bench/baselines"
HARNESS = str(Path(sys.executable).with_name("harness"))
PYTHON = sys.executable


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s" if self.seconds >= 0.2 else f"{self.seconds * 1000:.0f} ms"


def once(command, exit_code=0):
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        assert process.returncode == exit_code, output.read().decode()[-3000:]
    return Cost(seconds, usage.ru_maxrss / 1024)


def side_by_side(*commands, rounds=5, exit_codes=()):
    """The median cost of each. A run with another verdict than it should have is no measurement."""
    codes = [*exit_codes, *[0] * len(commands)]
    costs = [[once(command, code) for command, code in zip(commands, codes, strict=False)] for _ in range(rounds)]
    return [Cost(*map(median, zip(*own, strict=True))) for own in zip(*costs, strict=True)]


def faster(work, ours, theirs, baseline, target=None):
    ratio = theirs.seconds / ours.seconds
    return (
        work,
        str(ours),
        f"{baseline}: {theirs}",
        f"{ratio:.1f}x as fast",
        verdict(target, target and ratio >= target),
    )


def slower(work, ours, theirs, baseline, target=None):
    ratio = ours.seconds / theirs.seconds
    return (
        work,
        str(ours),
        f"{baseline}: {theirs}",
        f"{ratio:.2f}x the time",
        verdict(target, target and ratio <= target),
    )


def verdict(target, met):
    return f"{target}x, {'met' if met else 'MISSED'}" if target else ""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def repository(directory):
    shutil.copytree(ROOT / "tests/e2e/lib", directory / "tests/e2e/lib", dirs_exist_ok=True)
    (directory / "tests/e2e/scenarios").mkdir(exist_ok=True)
    return directory / "tests/e2e/scenarios"


def write(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)
