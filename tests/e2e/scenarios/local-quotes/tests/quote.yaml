kind: Test
spec:
  request:
    http: {method: GET, url: "http://127.0.0.1:18080/quote/EUR/80?ref={{ unique }}"}
  expect:
    http: {status: 200, body: {usd: 100}}
    calls:
      - {service_id: rates, count: 1, http: {method: GET, path: "/rates/EUR?ref={{ unique }}"}}
