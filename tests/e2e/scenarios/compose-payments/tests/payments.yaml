kind: TestSuite
spec:
  selectors: {tags: [payments]}
