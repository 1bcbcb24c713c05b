kind: Steps
spec:
  steps:
    - request:
        http: {method: POST, url: "http://api:8000/users", body: {email: "{{ user }}@shop.test", password: open sesame}}
      expect:
        http: {status: 201}
        calls:
          - service_id: mail
            smtp: {to: "{{ user }}@shop.test", subject: Confirm your address}
            capture: {link: {regex: 'http://\S+'}}
      capture: {email: $.email}
