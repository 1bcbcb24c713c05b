kind: Environment
spec:
  services:
    - {id: mail, kind: smtp, address: "mail:1025"}
    - id: pay
      kind: http
      mode: mocked
      address: payments.test:443
      tls: true
      fixtures:
        - when: {http: {method: POST, path: /charges}}
          then: {http: {status: 201, body: {id: "ch-{{ request.body.customer }}"}}}
        - when: {http: {method: POST, path: /refunds}}
          then: {http: {status: 201, body: {id: "re-{{ request.body.customer }}"}}}
