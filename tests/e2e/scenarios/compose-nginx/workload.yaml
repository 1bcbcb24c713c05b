steps:
  - emit:
      source_id: nginx-access
      count: 5
      fields: {path: "/e2e/{{ scenario }}/{{ event_id }}", status: 200}
      to:
        http: {url: "http://nginx/e2e/{{ scenario }}/{{ event_id }}"}
