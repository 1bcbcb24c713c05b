# Written by `harness workflows`. Change tests/e2e instead, or delete this line to make the file yours.
name: e2e service-monitoring-smoke
on:
  pull_request: {}
  workflow_dispatch: {}
permissions:
  contents: read
concurrency:
  group: e2e-service-monitoring-smoke-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true
jobs:
  plan:
    name: plan
    outputs:
      scenarios: ${{ steps.list.outputs.scenarios }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
    - uses: actions/checkout@v7
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/setup-python@v7
      with:
        python-version: '3.11'
    - name: Install the harness
      env:
        REQUIREMENT: .[scenarios]
      run: |
        # uv is faster, but reads none of pip's settings. Where one could change the result, pip installs.
        harmless='break-system-packages|cert|config-file|(default-)?timeout|retries|(no-)?cache-dir'
        harmless+='|disable-pip-version-check|no-input|progress-bar|root-user-action'
        settings=$(python -m pip config list)
        if ! grep -qvE "^$|^[^=]*\.($harmless)=" <<< "$settings"; then
          PATH="$PATH:$RUNNER_TEMP/uv/bin"
          command -v uv > /dev/null ||
            python -m pip install --quiet --disable-pip-version-check --no-compile --target "$RUNNER_TEMP/uv" uv || true
          uv pip install --quiet --no-config --no-sources --python "$(command -v python)" "$REQUIREMENT" && exit
        fi
        python -m pip install --quiet "$REQUIREMENT"
    - name: Choose the affected scenarios
      id: list
      env:
        SUITE: service-monitoring-smoke
        BASE: ${{ github.event.pull_request.base.sha }}
      run: harness list --suite "$SUITE" --changed-since "$BASE"
  run-compose-memcached:
    name: compose-memcached
    needs:
    - plan
    if: contains(fromJSON(needs.plan.outputs.scenarios), 'compose-memcached')
    uses: ./.github/workflows/e2e-compose-memcached.yml
  run-compose-nginx:
    name: compose-nginx
    needs:
    - plan
    if: contains(fromJSON(needs.plan.outputs.scenarios), 'compose-nginx')
    uses: ./.github/workflows/e2e-compose-nginx.yml
  run-compose-payments:
    name: compose-payments
    needs:
    - plan
    if: contains(fromJSON(needs.plan.outputs.scenarios), 'compose-payments')
    uses: ./.github/workflows/e2e-compose-payments.yml
  run-compose-redis:
    name: compose-redis
    needs:
    - plan
    if: contains(fromJSON(needs.plan.outputs.scenarios), 'compose-redis')
    uses: ./.github/workflows/e2e-compose-redis.yml
  run-local-quotes:
    name: local-quotes
    needs:
    - plan
    if: contains(fromJSON(needs.plan.outputs.scenarios), 'local-quotes')
    uses: ./.github/workflows/e2e-local-quotes.yml
  run-otlp-logs:
    name: otlp-logs
    needs:
    - plan
    if: contains(fromJSON(needs.plan.outputs.scenarios), 'otlp-logs')
    uses: ./.github/workflows/e2e-otlp-logs.yml
  run-otlp-traces:
    name: otlp-traces
    needs:
    - plan
    if: contains(fromJSON(needs.plan.outputs.scenarios), 'otlp-traces')
    uses: ./.github/workflows/e2e-otlp-traces.yml
  gate:
    name: service-monitoring-smoke gate
    needs:
    - plan
    - run-compose-memcached
    - run-compose-nginx
    - run-compose-payments
    - run-compose-redis
    - run-local-quotes
    - run-otlp-logs
    - run-otlp-traces
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
    - uses: actions/checkout@v7
      with:
        persist-credentials: false
    - uses: actions/setup-python@v7
      with:
        python-version: '3.11'
    - name: Install the harness
      env:
        REQUIREMENT: .[scenarios]
      run: |
        # uv is faster, but reads none of pip's settings. Where one could change the result, pip installs.
        harmless='break-system-packages|cert|config-file|(default-)?timeout|retries|(no-)?cache-dir'
        harmless+='|disable-pip-version-check|no-input|progress-bar|root-user-action'
        settings=$(python -m pip config list)
        if ! grep -qvE "^$|^[^=]*\.($harmless)=" <<< "$settings"; then
          PATH="$PATH:$RUNNER_TEMP/uv/bin"
          command -v uv > /dev/null ||
            python -m pip install --quiet --disable-pip-version-check --no-compile --target "$RUNNER_TEMP/uv" uv || true
          uv pip install --quiet --no-config --no-sources --python "$(command -v python)" "$REQUIREMENT" && exit
        fi
        python -m pip install --quiet "$REQUIREMENT"
    - name: Download the evidence
      uses: actions/download-artifact@v8
      with:
        pattern: e2e-*
        path: e2e-artifacts
    - name: Judge the suite
      if: always()
      env:
        SUITE: service-monitoring-smoke
        NEEDS: ${{ toJSON(needs) }}
      run: harness report e2e-artifacts --suite "$SUITE" --needs "$NEEDS" --output e2e-report
    - name: Upload the report
      if: always()
      uses: actions/upload-artifact@v7
      with:
        name: report-service-monitoring-smoke
        path: e2e-report
        overwrite: true
