# GitHub's own actions are used by tag. To use commits instead, set github.pins in tests/e2e/harness.yaml.
rules:
  # Workflows are called as ./path, which every GitHub version and actionlint understand.
  self-repository:
    disable: true
  unpinned-uses:
    config:
      policies:
        actions/*: ref-pin
