#!/usr/bin/env bash
# Runs the harness. If none is installed, it first installs the one that harness.yaml names.
set -euo pipefail
e2e=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
[ -z "${E2E_PYTHON:-}" ] || exec "$E2E_PYTHON" -P -m harness "$@"
for program in "$e2e/../../.venv/bin/harness" "$(command -v harness || true)" "$e2e/.venv/bin/harness"; do
  [ ! -x "$program" ] || exec "$program" "$@"
done
# A step may have an `install` of its own. Ours is the least indented, which sorts last.
requirement=$(cat "$e2e"/harness.y*ml | tr -d "\r\"'" | sed -n '/^ *install:/p' | LC_ALL=C sort |
  sed -n 's/  *#.*//; $s/^ *install: *//p')
echo "Installing the harness from ${requirement:?set github.install in harness.yaml}" >&2
python3 -m venv "$e2e/.venv"
(cd "$e2e/../.." && "$e2e/.venv/bin/pip" install --quiet "$requirement" >&2)
exec "$e2e/.venv/bin/harness" "$@"
