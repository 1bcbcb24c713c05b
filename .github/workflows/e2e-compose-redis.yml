# Written by `harness workflows`. Change tests/e2e instead, or delete this line to make the file yours.
name: e2e compose-redis
on:
  workflow_call: {}
  workflow_dispatch: {}
permissions:
  contents: read
jobs:
  run:
    uses: ./.github/workflows/_scenario-compose.yml
    with:
      scenario_id: compose-redis
