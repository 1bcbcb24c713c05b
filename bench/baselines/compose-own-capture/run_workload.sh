#!/usr/bin/env bash
set -euo pipefail
docker compose exec -T nginx curl -fsS "http://localhost/e2e/$SCENARIO_ID/$SCENARIO_ID:[1-5]"
for seq in {1..5}; do
  echo "{\"scenario\": \"$SCENARIO_ID\", \"source_id\": \"nginx-access\", \"event_id\": \"$SCENARIO_ID:$seq\"}"
done | paste -sd, - | sed 's/.*/[&]/' > "$E2E_RESULTS_DIR/expected_rows.json"
