kind: Test
name: order
spec:
  cases:
    - {name: one, quantity: 1, cents: 450}
    - {name: most, quantity: 10, cents: 4500}
  steps:
    - {use: _steps/customer.yaml, with: {user: "{{ unique }}"}}
    - request: {http: {method: POST, url: "http://api:8000/orders", body: {sku: tea, quantity: "{{ quantity }}"}}}
      expect:
        http: {status: 201, body_contains: {state: paid, cents: "{{ cents }}"}}
        calls:
          - service_id: pay
            count: 1
            http: {method: POST, path: /charges, body: {customer: "{{ unique }}@shop.test", cents: "{{ cents }}"}}
---
kind: Test
name: order-refused
spec:
  cases:
    - {name: none, basket: {sku: tea, quantity: 0}, status: 422}
    - {name: too-many, basket: {sku: tea, quantity: 11}, status: 422}
    - {name: unknown, basket: {sku: spoon}, status: 404}
    - {name: sold-out, basket: {sku: pot}, status: 409}
  steps:
    - {use: _steps/customer.yaml, with: {user: "{{ unique }}"}}
    - request: {http: {method: POST, url: "http://api:8000/orders", body: "{{ basket }}"}}
      expect:
        http: {status: "{{ status }}"}
        calls:
          - service_id: pay
            count: 0
            http: {method: POST, path: /charges, body_contains: {customer: "{{ unique }}@shop.test"}}
---
kind: Test
name: receipt
spec:
  steps:
    - use: _steps/order.yaml
    - request: {http: {method: GET, url: "http://api:8000/orders/{{ order }}"}}
      expect:
        http: {status: 200, body_contains: {state: paid}}
        calls:
          - service_id: mail
            count: 1
            smtp: {to: "{{ unique }}@shop.test", subject: "Receipt for order {{ order }}", text: {$contains: EUR 12.00}}
---
kind: Test
name: order-is-stored
spec:
  steps:
    - use: _steps/order.yaml
    - request:
        exec:
          service: db
          user: postgres
          command: [psql, shop, -Atc, "select json_agg(orders) from orders where email = {{ email | sql }}"]
      expect: {exec: {body_contains: [{id: "{{ order }}", sku: mug, cents: 1200, charge: "ch-{{ email }}"}]}}
---
kind: Test
name: history
spec:
  steps:
    - use: _steps/order.yaml
    - request: {http: {method: POST, url: "http://api:8000/orders", body: {sku: tea}}}
      expect: {http: {status: 201}}
    - request: {http: {method: GET, url: "http://api:8000/orders"}}
      expect: {http: {status: 200, body_contains: [{sku: tea}, {sku: mug}]}}
---
kind: Test
name: orders-are-private
spec:
  cases: [{name: read, method: GET}, {name: cancel, method: DELETE}]
  steps:
    - use: _steps/order.yaml
    - {use: _steps/customer.yaml, with: {user: "other-{{ unique }}"}}
    - request: {http: {method: "{{ method }}", url: "http://api:8000/orders/{{ order }}"}}
      expect: {http: {status: 404}}
