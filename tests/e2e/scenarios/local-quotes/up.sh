#!/usr/bin/env bash
source "$REPO_ROOT/tests/e2e/lib/common.sh"

RATES="http://$E2E_SERVICE_RATES" python3 quotes.py 18080 &
wait_for_http http://127.0.0.1:18080/health
