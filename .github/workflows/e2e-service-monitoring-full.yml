# Written by `harness workflows`. Change tests/e2e instead, or delete this line to make the file yours.
name: e2e service-monitoring-full
on:
  push:
    branches:
    - main
  schedule:
  - cron: '17 3 * * *'
  workflow_dispatch: {}
permissions:
  contents: read
concurrency:
  group: e2e-service-monitoring-full-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true
jobs:
  run-compose-memcached:
    name: compose-memcached
    uses: ./.github/workflows/e2e-compose-memcached.yml
  run-compose-nginx:
    name: compose-nginx
    uses: ./.github/workflows/e2e-compose-nginx.yml
  run-compose-payments:
    name: compose-payments
    uses: ./.github/workflows/e2e-compose-payments.yml
  run-compose-redis:
    name: compose-redis
    uses: ./.github/workflows/e2e-compose-redis.yml
  run-compose-synthetic-burst:
    name: compose-synthetic-burst
    needs:
    - run-compose-nginx
    uses: ./.github/workflows/e2e-compose-synthetic-burst.yml
  run-compose-synthetic-multiline:
    name: compose-synthetic-multiline
    uses: ./.github/workflows/e2e-compose-synthetic-multiline.yml
  run-compose-synthetic-outage:
    name: compose-synthetic-outage
    uses: ./.github/workflows/e2e-compose-synthetic-outage.yml
  run-compose-synthetic-restart:
    name: compose-synthetic-restart
    uses: ./.github/workflows/e2e-compose-synthetic-restart.yml
  run-compose-synthetic-rotation:
    name: compose-synthetic-rotation
    uses: ./.github/workflows/e2e-compose-synthetic-rotation.yml
  run-kind-cri-smoke:
    name: kind-cri-smoke
    uses: ./.github/workflows/e2e-kind-cri-smoke.yml
  run-local-quotes:
    name: local-quotes
    uses: ./.github/workflows/e2e-local-quotes.yml
  run-otlp-logs:
    name: otlp-logs
    uses: ./.github/workflows/e2e-otlp-logs.yml
  run-otlp-traces:
    name: otlp-traces
    uses: ./.github/workflows/e2e-otlp-traces.yml
  gate:
    name: service-monitoring-full gate
    needs:
    - run-compose-memcached
    - run-compose-nginx
    - run-compose-payments
    - run-compose-redis
    - run-compose-synthetic-burst
    - run-compose-synthetic-multiline
    - run-compose-synthetic-outage
    - run-compose-synthetic-restart
    - run-compose-synthetic-rotation
    - run-kind-cri-smoke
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
        SUITE: service-monitoring-full
        NEEDS: ${{ toJSON(needs) }}
      run: harness report e2e-artifacts --suite "$SUITE" --needs "$NEEDS" --output e2e-report
    - name: Upload the report
      if: always()
      uses: actions/upload-artifact@v7
      with:
        name: report-service-monitoring-full
        path: e2e-report
        overwrite: true
