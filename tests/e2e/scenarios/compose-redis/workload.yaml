steps:
  - emit:
      source_id: redis-monitor
      count: 20
      fields: {value: "value {{ seq }}"}
      to:
        exec: {service: redis, command: [redis-cli], line: 'SET {{ event_id }} "{{ value }}"'}
