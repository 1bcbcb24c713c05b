# GitHub's own actions are used by tag. To use commits instead, set github.pins in tests/e2e/harness.yaml.
rules:
  unpinned-uses:
    config:
      policies:
        actions/*: ref-pin
