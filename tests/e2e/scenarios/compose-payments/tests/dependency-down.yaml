kind: Test
spec:
  tags: [payments]
  request:
    http: {method: POST, url: "http://api:8080/pay", body: {account: "unlucky-{{ unique }}", cents: 100}}
  expect:
    http: {status: 503, body: {state: unavailable}}
    calls:
      - {service_id: fraud, http: {method: POST, path: /check, body_contains: &own {account: "unlucky-{{ unique }}"}}}
      - {service_id: accounts, count: 0, grpc: {service: bank.Accounts, method: Debit, message_contains: *own}}
      - {service_id: notifier, count: 0, grpc: {service: bank.Notifier, method: Send, message_contains: *own}}
