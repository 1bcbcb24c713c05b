steps:
  - emit: {count: 100, to: {file: logs/app.log}}
  # Plain TCP has no acknowledgements, so rsyslog would lose whatever was in flight as the sink went down.
  - wait: {rows: 100}
  - parallel:
      - fault: {outage: capture, for: 800ms}
      - emit: {count: 500, rate: 1000, to: {file: logs/app.log}}
