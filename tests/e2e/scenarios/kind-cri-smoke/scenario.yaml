description: A pod's output, read from the node's CRI log files by rsyslog as a DaemonSet
tags: [full]
kind: {images: ["scenario-harness-services:1"]}
sinks:
  - {name: capture, protocol: tcp-json, port: 9000}
source: {parser: json-lines, service: app}
