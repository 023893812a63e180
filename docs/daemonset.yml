# Runs `lockprof watch` on each node. kubernetes.md says what each privilege is for.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lockprof
  labels:
    app.kubernetes.io/name: lockprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lockprof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lockprof
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9753"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: lockprof
          # Push the image of `make image` to your own registry, and name it here.
          image: localhost/lockprof:VERSION
          args: [watch, --listen, "0.0.0.0:9753", --serve-pprof]
          env:
            - name: LOCKPROF_HOST
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9753
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          resources:
            requests:
              cpu: 20m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            appArmorProfile:
              type: Unconfined
            seccompProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, CHECKPOINT_RESTORE]
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
