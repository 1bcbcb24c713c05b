kind: Test
spec:
  tags: [payments]
  request:
    http: {method: POST, url: "http://api:8080/pay", body: {account: good, cents: 1250}}
  expect:
    http: {status: 201, body: {state: approved, balance_cents: {$type: integer}}}
    calls_in_order: true
    calls:
      - {service_id: fraud, count: 1, http: {method: POST, path: /check, body: {account: good, cents: 1250}}}
      - service_id: accounts
        count: 1
        grpc: {service: bank.Accounts, method: Debit, message: {account: good, cents: 1250}}
      - {service_id: notifier, count: 1, grpc: {service: bank.Notifier, method: Send}}
