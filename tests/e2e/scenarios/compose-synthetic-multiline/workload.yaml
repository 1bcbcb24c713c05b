steps:
  - emit:
      count: 50
      fields: {message: "ERROR {{ event_id }} failed\n  at handle(app.py:{{ seq }})\n  at main(app.py:1)"}
      to: {file: logs/app.log, line: "{{ message }}"}
  # An event ends where the next begins, so this one pushes the last trace out.
  - emit: {expect: false, to: {file: logs/app.log, line: "ERROR end"}}
