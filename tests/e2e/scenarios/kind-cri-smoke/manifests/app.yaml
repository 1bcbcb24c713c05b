apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
    - name: app
      image: scenario-harness-services:1
      command: [sh, -c, ": > /tmp/events; exec tail -n +1 -F /tmp/events"]
      readinessProbe: {exec: {command: [test, -e, /tmp/events]}, periodSeconds: 1}
