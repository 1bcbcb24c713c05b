# shellcheck shell=bash disable=SC1090
# Sets -euo pipefail, and gives compose, wait_for_http, wait_for_file, run_default_phase and run_oracle_verify.
source "${E2E_SHELL_LIB:?start this script with tests/e2e/run-scenario.sh}"
