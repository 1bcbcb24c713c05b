kind: Steps
spec:
  steps:
    - {use: sign-up.yaml, with: {user: "{{ user }}"}}
    - request: {http: {method: GET, url: "{{ link }}"}}
      expect: {http: {status: 200}}
    - request: {http: {method: POST, url: "http://api:8000/login", form: {email: "{{ email }}", password: open sesame}}}
      expect: {http: {status: 200, url: /me, body: {email: "{{ email }}"}}}
