description: The quick scenarios, on every pull request that affects them
selectors: {tags: [smoke]}
only_affected: true
triggers:
  pull_request: {}
