# Apply with `kubectl apply -k deploy`. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sweeps
resources: [kubernetes.yaml]
images:
  - { name: mixture-sweeps, newName: mixture-sweeps, newTag: latest } # Set newName to the image that you pushed.
secretGenerator:
  - { name: scheduler-tls, files: [ca.pem=tls/ca.pem, own.pem=tls/scheduler.pem] }
  - { name: worker-tls, files: [ca.pem=tls/ca.pem, own.pem=tls/worker.pem] }
