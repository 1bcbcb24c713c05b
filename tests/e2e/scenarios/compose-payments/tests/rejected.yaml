kind: Test
spec:
  tags: [payments]
  request:
    http: {method: POST, url: "http://api:8080/pay", body: {account: "stolen-{{ unique }}", cents: 900}}
  expect:
    http: {status: 402, body: {state: rejected}}
    calls:
      - {service_id: fraud, count: 1, http: {method: POST, path: /check, body_contains: &own {account: "stolen-{{ unique }}"}}}
      - {service_id: accounts, count: 0, grpc: {service: bank.Accounts, method: Debit, message_contains: *own}}
      - {service_id: notifier, count: 0, grpc: {service: bank.Notifier, method: Send, message_contains: *own}}
