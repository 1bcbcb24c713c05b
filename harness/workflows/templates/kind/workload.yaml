steps:
  - emit:
      count: 100
      fields: {message: "event {{ seq }}"}
      to: {service: app, file: /tmp/events}
