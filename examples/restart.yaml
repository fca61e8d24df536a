# Restarts the Deployment of bundle.yaml when a Secret or ConfigMap that it uses changes.
apiVersion: controlplane.internal/v1
kind: RestartTrigger
metadata:
  name: shop
  namespace: default
spec:
  targets:
    - {kind: Deployment, name: shop}
