kind: Test
spec:
  request:
    http: {method: GET, url: "http://web:8080/health.json"}
  expect:
    http: {status: 200, body: {status: ok}}
