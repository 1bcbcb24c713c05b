description: nginx's access log, through rsyslog
tags: [smoke]
sinks:
  - {name: capture, protocol: tcp-json, port: 9000}
source: {parser: nginx-access, file: logs/nginx.access.log, source_id: nginx-access}
