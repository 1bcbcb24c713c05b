services:
  forwarder:
    image: scenario-harness-services:1
    command: [rsyslogd, -n, -iNONE, -f, /etc/forwarder.conf]
    volumes: ["./rsyslog.conf:/etc/forwarder.conf:ro", "${E2E_LOG_DIR}:/logs:ro"]
