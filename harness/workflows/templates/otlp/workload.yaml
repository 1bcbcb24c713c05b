steps:
  - emit:
      count: 100
      fields: {message: "event {{ seq }}"}
      to: {otlp: {endpoint: "capture:4318", protocol: http}}
