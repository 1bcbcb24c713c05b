services:
  nginx:
    image: scenario-harness-services:1
    command: [nginx, -g, "daemon off;"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro", "${E2E_LOG_DIR}:/logs"]
  forwarder:
    image: scenario-harness-services:1
    command: [rsyslogd, -n, -iNONE, -f, /etc/forwarder.conf]
    environment: [SCENARIO_ID]
    volumes: ["./rsyslog.conf:/etc/forwarder.conf:ro", "${E2E_LOG_DIR}:/logs:ro"]
