kind: Steps
spec:
  steps:
    - use: order.yaml
    - request: {http: {method: DELETE, url: "http://api:8000/orders/{{ order }}"}}
      expect: {http: {status: 200, body_contains: {state: cancelled}}}
