kind: Test
spec:
  tags: [payments]
  request:
    http: {method: POST, url: "http://api:8080/pay", body: &payment {account: "good-{{ unique }}", cents: 1250}}
  expect:
    http: {status: 201, body: {state: approved, balance_cents: 8750}}
    calls_in_order: true
    calls:
      - {service_id: fraud, count: 1, http: {method: POST, path: /check, body: *payment}}
      - {service_id: accounts, count: 1, grpc: {service: bank.Accounts, method: Debit, message: *payment}}
      - service_id: notifier
        count: 1
        grpc: {service: bank.Notifier, method: Send, message_contains: {account: "good-{{ unique }}"}}
