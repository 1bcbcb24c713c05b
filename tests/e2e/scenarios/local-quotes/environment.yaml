kind: Environment
spec:
  services:
    - id: rates
      kind: http
      mode: mocked
      address: rates:8080
      fixtures:
        - when: {http: {method: GET, path: /rates/EUR}}
          then: {http: {status: 200, body: {rate: 1.25}}}
