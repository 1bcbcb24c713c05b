# shellcheck shell=bash
# Helpers for phase scripts. tests/e2e/lib/common.sh loads this file.
set -euo pipefail

compose() {
  docker compose "$@"
}

# _wait_until SECONDS WHAT COMMAND...
_wait_until() {
  local limit=$1 what=$2 began=$SECONDS
  shift 2
  until "$@"; do
    if ((SECONDS - began > ${limit%.*})); then
      echo "gave up after ${limit}s waiting for $what" >&2
      return 1
    fi
    sleep 0.05
  done
}

wait_for_http() {
  _wait_until "${2:-30}" "$1 to answer" curl --fail --silent --output /dev/null --max-time 2 \
    --noproxy "localhost,127.0.0.1,127.0.0.0/8,::1,0.0.0.0,${no_proxy:-${NO_PROXY:-}}" -- "$1"
}

wait_for_file() {
  _wait_until "${2:-30}" "$1 to have content" test -s "$1"
}

run_default_phase() {
  "$E2E_PYTHON" -P -m harness.owner.callback default "$1"
}

run_oracle_verify() {
  local capture=${1:-}
  [[ -z $capture || $capture == /* ]] || capture=$PWD/$capture
  "$E2E_PYTHON" -P -m harness.owner.callback oracle "$capture"
}
