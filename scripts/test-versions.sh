#!/usr/bin/env bash
# Usage: test-versions.sh lowest|newest [PYTEST ARGUMENT...]
# Runs a quick part of the tests with the lowest libraries that pyproject.toml allows, or with the newest Python.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/install.sh
source scripts/install.sh

# The newest for which every dependency has wheels.
newest=3.14
case ${1:-} in
  lowest) python=.venv/bin/python versions=(--resolution lowest-direct) ;;
  newest) python=.tools/python-$newest/bin/python versions=(--constraint constraints.txt) ;;
  *) echo "Usage: $0 lowest|newest [PYTEST ARGUMENT...]" >&2 && exit 2 ;;
esac
if [ ! -x "$python" ]; then
  : "${conda:?needs micromamba or conda to get Python $newest}"
  conda_forge "$PWD/.tools/python-$newest" "python=$newest"
fi

# Made anew each time, since an installer keeps a version that is already there.
.venv/bin/uv venv --quiet --python "$python" "$scratch/venv"
.venv/bin/uv pip install --quiet --python "$scratch/venv" "${versions[@]}" \
  --requirement pyproject.toml --extra scenarios --extra test --editable .

# Between them these use every library that the harness depends on.
tests=(
  tests/local/test_pytest_plugin.py
  tests/local/test_platforms.py
  tests/unit/test_{loading,masking,templates}.py
  tests/local/test_grpc.py::test_{a_real_service_with_each_kind_of_proto,a_mock_with_streams_misses_and_tls}
  tests/local/test_http.py::test_{the_proxy_passes_a_stream_on_as_it_comes_and_as_it_is,a_compressed_bomb_is_not_unpacked}
  tests/local/test_http.py::test_credentials_are_masked_everywhere_and_still_compared
  tests/local/test_workloads.py::test_otlp_arrives_intact_on_all_three_transports
  tests/engine/test_stacks.py::test_python_gets_a_running_stack
)
[ $# = 1 ] || tests=("${@:2}")
# Bytecode is written, even where Python is told not to, or each of the many commands would compile its libraries.
export PYTHONDONTWRITEBYTECODE=''
# The text of the schemas depends on the version that writes it.
"$scratch/venv/bin/python" -m pytest -n 2 -p no:cacheprovider -k 'not schemas_are_current' "${tests[@]}"
