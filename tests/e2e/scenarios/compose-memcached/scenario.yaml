description: memcached's verbose log, through rsyslog, with a script as the workload
tags: [smoke]
sinks:
  - {name: capture, protocol: tcp-json, port: 9000}
source: {parser: memcached-verbose, file: logs/memcached.log, source_id: memcached-verbose}
