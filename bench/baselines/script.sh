#!/usr/bin/env bash
# Usage: script.sh SCENARIO_DIR SLEEP STOP_TIMEOUT. How such a test is written by hand.
set -euo pipefail
E2E_RESULTS_DIR=$(mktemp -d)
export E2E_RESULTS_DIR E2E_LOG_DIR=$E2E_RESULTS_DIR/logs SCENARIO_ID=compose-own-capture COMPOSE_PROJECT_NAME=bench-$$
mkdir "$E2E_LOG_DIR"
cd "$1"
trap 'docker compose down -v -t "$3"; rm -rf "$E2E_RESULTS_DIR"' EXIT
docker compose up -d --wait
bash run_workload.sh
sleep "$2"
docker compose logs > "$E2E_LOG_DIR/compose.log"
[ "$(wc -l < "$E2E_RESULTS_DIR/captured.ndjson")" = 5 ]
