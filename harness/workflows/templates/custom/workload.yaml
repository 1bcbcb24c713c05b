steps:
  - emit:
      count: 100
      fields: {message: "event {{ seq }}"}
      to: {tcp: "capture:9000"}
