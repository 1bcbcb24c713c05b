kind: Test
name: sign-up
spec:
  steps:
    - {use: _steps/customer.yaml, with: {user: "{{ unique }}"}}
    - name: the link works only once
      request: {http: {method: GET, url: "{{ link }}"}}
      expect:
        http: {status: 404}
        calls: [{service_id: mail, count: 1, smtp: {to: "{{ unique }}@shop.test"}}]
---
kind: Test
name: sign-up-refused
spec:
  cases:
    - {name: taken, address: "{{ unique }}@shop.test", password: another one, status: 409}
    - {name: no-address, address: nobody, password: open sesame, status: 422}
    - {name: short-password, address: "new-{{ unique }}@shop.test", password: short, status: 422}
  steps:
    - {use: _steps/sign-up.yaml, with: {user: "{{ unique }}"}}
    - request:
        http: {method: POST, url: "http://api:8000/users", body: {email: "{{ address }}", password: "{{ password }}"}}
      expect: {http: {status: "{{ status }}"}}
---
kind: Test
name: login-refused
spec:
  cases:
    - {name: unconfirmed, password: open sesame, status: 403}
    - {name: wrong-password, password: open barley, status: 401}
  steps:
    - {use: _steps/sign-up.yaml, with: {user: "{{ unique }}"}}
    - request:
        http: {method: POST, url: "http://api:8000/login", form: {email: "{{ email }}", password: "{{ password }}"}}
      expect: {http: {status: "{{ status }}", headers: {set-cookie: {$absent: true}}}}
---
kind: Test
name: logout
spec:
  steps:
    - {use: _steps/customer.yaml, with: {user: "{{ unique }}"}}
    - request: {http: {method: POST, url: "http://api:8000/logout"}}
      expect: {http: {status: 204}}
    - request: {http: {method: GET, url: "http://api:8000/me"}}
      expect: {http: {status: 401}}
---
kind: Test
name: forged-cookie
spec:
  request: {http: {method: GET, url: "http://api:8000/orders", headers: {Cookie: "login={{ uuid() }}"}}}
  expect: {http: {status: 401}}
---
kind: Test
name: avatar
spec:
  steps:
    - {use: _steps/customer.yaml, with: {user: "{{ unique }}"}}
    - request: {http: {method: PUT, url: "http://api:8000/me/avatar", multipart: {image: {file: avatar.png}}}}
      expect: {http: {status: 200, body: {bytes: 69}}}
    - request: {http: {method: GET, url: "http://api:8000/me/avatar"}}
      expect: {http: {status: 200, body_file: avatar.png}}
---
kind: Test
name: avatar-is-no-image
spec:
  steps:
    - {use: _steps/customer.yaml, with: {user: "{{ unique }}"}}
    - request: {http: {method: PUT, url: "http://api:8000/me/avatar", multipart: {image: {file: accounts.yaml}}}}
      expect: {http: {status: 415}}
