steps:
  - parallel:
      - emit: {source_id: a, count: 25000, fields: &fields {message: "event {{ seq }}"}, to: {file: logs/app-a.log}}
      - emit: {source_id: b, count: 25000, fields: *fields, to: {file: logs/app-b.log}}
      - emit: {source_id: c, count: 25000, fields: *fields, to: {file: logs/app-c.log}}
      - emit: {source_id: d, count: 25000, fields: *fields, to: {file: logs/app-d.log}}
