apiVersion: v1
kind: ConfigMap
metadata: {name: forwarder}
data:
  rsyslog.conf: |
    global(workDirectory="/tmp")
    module(load="imfile")
    input(type="imfile" file="/var/log/pods/${E2E_NAMESPACE}_app_*/app/*.log" tag="cri")
    if $inputname != "imfile" then stop
    set $.row = re_extract($msg, "^[^ ]+ stdout F (.*)", 0, 1, "");
    template(name="row" type="string" string="%$.row%\n")
    action(type="omfwd" target="capture" port="9000" protocol="tcp" template="row"
           action.resumeRetryCount="-1" action.resumeInterval="1")
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: forwarder}
spec:
  selector: {matchLabels: {app: forwarder}}
  template:
    metadata: {labels: {app: forwarder}}
    spec:
      containers:
        - name: rsyslog
          image: scenario-harness-services:1
          command: [rsyslogd, -n, -iNONE, -f, /config/rsyslog.conf]
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - {name: config, configMap: {name: forwarder}}
        - {name: pods, hostPath: {path: /var/log/pods}}
