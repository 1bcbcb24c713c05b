tags: [full]
sinks:
  - {name: capture, protocol: tcp-json, port: 9000}
