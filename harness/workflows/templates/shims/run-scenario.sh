#!/usr/bin/env bash
# Usage: run-scenario.sh ID [OPTION...]
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
exec bash "$here/lib/harness.sh" run --repo-root "$here/../.." "$@"
