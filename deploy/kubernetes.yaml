apiVersion: v1
kind: Namespace
metadata:
  name: sweeps
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: Service
metadata: { name: scheduler }
spec:
  selector: { app: scheduler }
  ports: [{ name: tls, port: 8786 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: scheduler }
spec:
  replicas: 1
  strategy: { type: Recreate } # Two concurrent schedulers would each get some of the workers.
  selector: { matchLabels: { app: scheduler } }
  template:
    metadata: { labels: { app: scheduler } }
    spec:
      automountServiceAccountToken: false
      # Secrets belong to root, and fsGroup lets the image's user read them.
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: scheduler
          image: mixture-sweeps
          # `kubectl port-forward` connects to the loopback interface.
          command: [dask, scheduler, "--protocol=tls,tls", "--interface=eth0,lo", "--port=8786,8786",
                    "--dashboard-address=127.0.0.1:8787"]
          resources: { requests: { cpu: "1", memory: 2Gi }, limits: { memory: 4Gi } }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: tls, mountPath: /run/tls, readOnly: true }, { name: tmp, mountPath: /tmp }]
      volumes:
        - { name: tls, secret: { secretName: scheduler-tls, defaultMode: 0440 } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: worker }
spec:
  replicas: 2
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: worker
          image: mixture-sweeps
          command: [dask, worker, "tls://scheduler:8786", --interface=eth0, --worker-port=8788, --nanny-port=8789,
                    --no-dashboard, "--dashboard-address=127.0.0.1:8790"]
          # AWS_* variables, which only `sweeps submit -o s3://…` needs.
          envFrom: [{ secretRef: { name: s3, optional: true } }]
          # Dask derives its thread count and memory limit from these limits.
          resources: { limits: { cpu: "4", memory: 8Gi } }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: tls, mountPath: /run/tls, readOnly: true }, { name: tmp, mountPath: /tmp }]
      volumes:
        - { name: tls, secret: { secretName: worker-tls, defaultMode: 0440 } }
        - { name: tmp, emptyDir: {} }
