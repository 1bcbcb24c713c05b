apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
    - name: app
      image: busybox:1.37
      command: [sh, -c, ": > /tmp/events; tail -n +1 -F /tmp/events | nc capture 9000"]
      readinessProbe: {exec: {command: [test, -e, /tmp/events]}, periodSeconds: 1}
