services:
  memcached:
    image: scenario-harness-services:1
    command: [sh, -c, "exec memcached -vv -u nobody 2> /logs/memcached.log"]
    volumes: ["${E2E_LOG_DIR}:/logs"]
    healthcheck: {test: [CMD, socat, /dev/null, "TCP:localhost:11211"]}
  forwarder:
    image: scenario-harness-services:1
    command: [rsyslogd, -n, -iNONE, -f, /etc/forwarder.conf]
    environment: [SCENARIO_ID]
    volumes: ["./rsyslog.conf:/etc/forwarder.conf:ro", "${E2E_LOG_DIR}:/logs:ro"]
