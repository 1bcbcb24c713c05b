# Written by `harness workflows`. Change tests/e2e instead, or delete this line to make the file yours.
name: Scenario (otlp)
on:
  workflow_call:
    inputs:
      scenario_id:
        description: The scenario to run
        type: string
        required: true
permissions:
  contents: read
jobs:
  scenario:
    name: ${{ inputs.scenario_id }}
    env:
      SCENARIO_ID: ${{ inputs.scenario_id }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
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
    - name: Build the scenarios' image
      run: bash scripts/setup-docker.sh
    - name: Run the scenario
      id: run
      run: exec harness run "$SCENARIO_ID"
    - name: Tear down
      if: always()
      run: |
        trap "harness clean" EXIT
        harness down "$SCENARIO_ID"
    - name: Upload the evidence
      if: always()
      uses: actions/upload-artifact@v7
      with:
        name: e2e-${{ inputs.scenario_id }}
        path: ${{ steps.run.outputs.results || format('tests/e2e/results/{0}', inputs.scenario_id) }}
        overwrite: true
