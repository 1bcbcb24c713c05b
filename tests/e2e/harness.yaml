# The scenarios' own image has socat, so no other is needed.
relay_image: scenario-harness-services:1
github:
  install: ".[scenarios]"
  python: "3.11"
  setup:
    - {name: Build the scenarios' image, run: bash scripts/setup-docker.sh}
