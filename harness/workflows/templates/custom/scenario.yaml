description: Events over TCP, straight to the sink. Put your own system in between.
family: custom
tags: [SUITE_TAG]
sinks:
  - {name: capture, protocol: tcp-json, port: 9000}
