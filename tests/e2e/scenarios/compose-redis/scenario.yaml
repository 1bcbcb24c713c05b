description: Redis's MONITOR stream, through rsyslog
tags: [smoke]
sinks:
  - {name: capture, protocol: tcp-json, port: 9000}
source: {parser: redis-monitor, file: logs/redis.monitor.log, source_id: redis-monitor}
