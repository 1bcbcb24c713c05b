"""python -m bench [PART...] prints each figure beside its baseline, as a Markdown table."""

import os
import sys
import tempfile
from pathlib import Path

from bench import commands, declarative, oracle, scenarios, sinks

PARTS = {"scenarios": scenarios, "oracle": oracle, "declarative": declarative, "sinks": sinks, "commands": commands}

print("| Work | Harness | Baseline | Ratio | Target |\n|---|---|---|---|---|")
for name in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory(prefix="harness-bench-") as directory:
        os.chdir(directory)
        os.environ["XDG_STATE_HOME"] = directory
        for row in PARTS[name].rows(Path(directory)):
            print(f"| {' | '.join(row)} |", flush=True)
