services:
  redis:
    image: scenario-harness-services:1
    command: [redis-server, --save, "", --protected-mode, "no"]
    healthcheck: {test: [CMD, redis-cli, ping]}
  monitor:
    image: scenario-harness-services:1
    command: [sh, -c, "exec redis-cli -h redis monitor > /logs/redis.monitor.log"]
    volumes: ["${E2E_LOG_DIR}:/logs"]
    depends_on: {redis: {condition: service_healthy}}
    # MONITOR shows only the commands that come after its OK.
    healthcheck: {test: [CMD, grep, -q, OK, /logs/redis.monitor.log]}
  forwarder:
    image: scenario-harness-services:1
    command: [rsyslogd, -n, -iNONE, -f, /etc/forwarder.conf]
    environment: [SCENARIO_ID]
    volumes: ["./rsyslog.conf:/etc/forwarder.conf:ro", "${E2E_LOG_DIR}:/logs:ro"]
