steps:
  - emit: {count: 50, fields: {message: "event {{ seq }}"}, to: {service: app, file: /tmp/events}}
