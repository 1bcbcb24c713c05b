#!/usr/bin/env bash
# Gets the load generators, and the programs that the harness is measured against.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/install.sh
source scripts/install.sh

from_debian wrk
command -v h2load >/dev/null || from_debian nghttp2-client
# Each in an environment of its own, since their requirements clash with ours.
peer() {
  [ -x ".tools/$1/bin/$2" ] || { python3 -m venv ".tools/$1" && ".tools/$1/bin/pip" install --quiet "${@:3}"; }
}
peer tavern pytest tavern 'pytest<9.1'
peer mitmproxy mitmdump mitmproxy
