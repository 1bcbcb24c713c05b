services:
  api:
    build: app
    command: [python3, -u, api.py]
    environment:
      FRAUD_URL: http://fraud:8081
      ACCOUNTS: accounts:9090
      NOTIFIER: notifier:9091
  accounts:
    build: app
    command: [python3, -u, accounts.py]
