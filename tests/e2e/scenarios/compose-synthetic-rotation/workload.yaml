steps:
  - emit: &events {count: 500, fields: {message: "event {{ seq }}"}, to: {file: logs/app.log}}
  - wait: {rows: 500}
  - rotate: logs/app.log
  - emit: *events
  - wait: {rows: 1000}
  - rotate: logs/app.log
  - emit: *events
