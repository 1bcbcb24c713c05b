kind: Test
spec:
  tags: [payments]
  request:
    http: {method: POST, url: "http://api:8080/pay", body: {account: unlucky, cents: 100}}
  expect:
    http: {status: 503, body: {state: unavailable}}
    no_other_calls: true
    calls:
      - {service_id: fraud, http: {method: POST, path: /check}}
