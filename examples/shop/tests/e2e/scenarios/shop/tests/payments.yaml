kind: Test
name: declined
spec:
  fixtures:
    pay: [{when: {http: {method: POST, path: /charges}}, then: {http: {status: 402}}, times: 1}]
  steps:
    - {use: _steps/customer.yaml, with: {user: "{{ unique }}"}}
    - request: {http: {method: POST, url: "http://api:8000/orders", body: {sku: mug}}}
      expect:
        http: {status: 402}
        calls:
          - service_id: pay
            count: 1
            http: {method: POST, path: /charges, body_contains: {customer: "{{ unique }}@shop.test"}}
          - {service_id: mail, count: 0, smtp: {to: "{{ unique }}@shop.test", subject: {$contains: Receipt}}}
---
kind: Test
name: payments-down
spec:
  fixtures:
    pay: [{when: {http: {method: POST, path: /charges}}, then: {http: {status: 503}}}]
  steps:
    - {use: _steps/customer.yaml, with: {user: "{{ unique }}"}}
    - request: {http: {method: POST, url: "http://api:8000/orders", body: {sku: tea}}}
      expect: {http: {status: 502}}
    - request: {http: {method: GET, url: "http://api:8000/orders"}}
      expect: {http: {status: 200, body: []}}
---
kind: Test
name: refund-is-retried
spec:
  fixtures:
    pay: [{when: {http: {method: POST, path: /refunds}}, then: {http: {status: 503}}, times: 1}]
  steps:
    - use: _steps/cancel.yaml
    - request: {http: {method: GET, url: "http://api:8000/orders/{{ order }}"}}
      expect:
        http: {status: 200, body_contains: {state: cancelled}}
        calls:
          - service_id: pay
            count: 2
            http: {method: POST, path: /refunds, body_contains: {charge: "ch-{{ unique }}@shop.test"}}
---
kind: Test
name: refund-only-once
spec:
  steps:
    - use: _steps/cancel.yaml
    - request: {http: {method: DELETE, url: "http://api:8000/orders/{{ order }}"}}
      expect:
        http: {status: 409}
        calls:
          - service_id: pay
            count: 1
            http: {method: POST, path: /refunds, body_contains: {customer: "{{ unique }}@shop.test"}}
