kind: Steps
spec:
  steps:
    - {use: customer.yaml, with: {user: "{{ unique }}"}}
    - request: {http: {method: POST, url: "http://api:8000/orders", body: {sku: mug}}}
      expect: {http: {status: 201}}
      capture: {order: $.id}
