#!/usr/bin/env bash
source "$REPO_ROOT/tests/e2e/lib/common.sh"

row='{"scenario": "%s", "source_id": "memcached-verbose", "event_id": "%s:%d", "seq": %d, "command": "set"}\n'
for seq in {1..10}; do
  printf 'set %s:%d 0 0 2\r\nok\r\n' "$SCENARIO_ID" "$seq"
done | compose exec -T memcached socat - TCP:localhost:11211

for seq in {1..10}; do
  # shellcheck disable=SC2059
  printf "$row" "$SCENARIO_ID" "$SCENARIO_ID" "$seq" "$seq"
done | paste -sd, - | sed 's/.*/[&]/' > "$E2E_RESULTS_DIR/expected_rows.json"
