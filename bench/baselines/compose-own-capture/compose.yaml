services:
  capture:
    image: scenario-harness-services:1
    command: [busybox, nc, -ll, -p, "9000", -e, sh, -c, "cat >> /results/captured.ndjson"]
    volumes: ["${E2E_RESULTS_DIR}:/results"]
    healthcheck: {test: [CMD, socat, /dev/null, "TCP:localhost:9000"], interval: 2s}
  nginx:
    image: scenario-harness-services:1
    command: [nginx, -g, "daemon off;"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro", "${E2E_LOG_DIR}:/logs"]
    healthcheck: {test: [CMD, socat, /dev/null, "TCP:localhost:80"], interval: 2s}
  forwarder:
    image: scenario-harness-services:1
    command: [rsyslogd, -n, -iNONE, -f, /etc/forwarder.conf]
    environment: [SCENARIO_ID]
    volumes: ["./rsyslog.conf:/etc/forwarder.conf:ro", "${E2E_LOG_DIR}:/logs:ro"]
    depends_on: {capture: {condition: service_healthy}}
