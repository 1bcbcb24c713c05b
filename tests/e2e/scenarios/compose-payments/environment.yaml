kind: Environment
spec:
  services:
    - id: fraud
      kind: http
      mode: mocked
      address: fraud:8081
      fixtures:
        - when: {http: {method: POST, path: /check, body_contains: {account: {$regex: ^stolen}}}}
          then: {http: {status: 200, body: {fraud: true}}}
        - when: {http: {method: POST, path: /check, body_contains: {account: {$regex: ^unlucky}}}}
          fault: reset
        - when: {http: {method: POST, path: /check}}
          then: {http: {status: 200, body: {fraud: false}}}
    - id: accounts
      kind: grpc
      mode: real
      address: accounts:9090
      grpc_target: accounts:9090
      proto: {external: {file: app/bank.proto, service: bank.Accounts}}
    - id: notifier
      kind: grpc
      mode: mocked
      address: notifier:9091
      proto: {external: {file: app/bank.proto, service: bank.Notifier}}
      fixtures:
        - when: {grpc: {method: Send}}
          then: {grpc: {status: OK}}
