#!/usr/bin/env bash
# Usage: [PYTHON=PROGRAM] time-install.sh [ROUNDS]
# Times a generated job's install step against plain pip, each in a new environment with empty caches.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/install.sh
source scripts/install.sh

.venv/bin/python -c 'import sys, yaml
steps = yaml.safe_load(sys.stdin)["jobs"]["scenario"]["steps"]
print(next(step["run"] for step in steps if step.get("name") == "Install the harness"))' \
  <.github/workflows/_scenario-custom.yml >"$scratch/generated"
# shellcheck disable=SC2016
echo 'python -m pip install --quiet "$REQUIREMENT"' >"$scratch/pip"

export REQUIREMENT=$PWD PYTHONDONTWRITEBYTECODE=''
for _ in $(seq "${1:-3}"); do
  for way in pip generated; do (
    export RUNNER_TEMP=$scratch/job
    export PIP_CACHE_DIR=$RUNNER_TEMP/pip-cache UV_CACHE_DIR=$RUNNER_TEMP/uv-cache XDG_STATE_HOME=$RUNNER_TEMP/state
    "${PYTHON:-python3}" -m venv "$RUNNER_TEMP/venv"
    PATH=$RUNNER_TEMP/venv/bin:$PATH
    cd "$RUNNER_TEMP"
    TIMEFORMAT="$way: install %1R s (processor %1U + %1S s)"
    time bash -e "$scratch/$way"
    # uv compiles no bytecode, so the first commands pay for that.
    TIMEFORMAT="$way: init and a first run %1R s"
    time { harness init --repo-root . && harness run starter; } >/dev/null 2>&1
    rm -rf "$RUNNER_TEMP"
  ); done
done
