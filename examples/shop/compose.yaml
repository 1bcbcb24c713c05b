x-app: &app
  build: app
  working_dir: /app
  user: nobody
  environment:
    DATABASE_URL: postgresql://postgres:shop@db/shop
    PAYMENTS_URL: https://payments.test
    PUBLIC_URL: ${PUBLIC_URL:-http://localhost:8000}
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  db:
    image: scenario-harness-shop:1
    entrypoint: [bash, /entrypoint.sh]
    stop_signal: SIGINT
    environment: {POSTGRES_DB: shop, POSTGRES_PASSWORD: shop}
    expose: [5432]
    volumes:
      - ./db/entrypoint.sh:/entrypoint.sh:ro
      - ./data:/var/lib/postgresql/data
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1], interval: 2s, retries: 30}

  migrate:
    image: scenario-harness-shop:1
    command: [psql, "postgresql://postgres:shop@db/shop", -v, ON_ERROR_STOP=1, -f, /schema.sql]
    volumes: ["./db/schema.sql:/schema.sql:ro"]
    depends_on:
      db: {condition: service_healthy}

  api:
    <<: *app
    command: [python3, -m, uvicorn, "api:app", --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck: {test: [CMD, socat, /dev/null, "tcp:127.0.0.1:8000"], interval: 2s, retries: 30}

  worker:
    <<: *app
    command: [python3, worker.py]

  # Prints each mail to its log.
  mail:
    image: scenario-harness-shop:1
    command: [python3, -u, -m, smtpd, -n, -c, DebuggingServer, "0.0.0.0:1025"]
