steps:
  - emit: {count: 100, to: {file: logs/app.log}}
  - wait: {rows: 100}
  - parallel:
      - emit: {count: 1000, rate: 1000, to: {file: logs/app.log}}
      - fault: {kill: forwarder, after: 200ms, for: 300ms}
