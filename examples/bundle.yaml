apiVersion: controlplane.internal/v1
kind: Bundle
metadata:
  name: shop
  namespace: default
spec:
  objects:
    - apiVersion: v1
      kind: Secret
      metadata: {name: shop}
      stringData: {DATABASE_PASSWORD: change-me-please}
    - apiVersion: v1
      kind: Service
      metadata: {name: shop}
      spec:
        selector: {app: shop}
        ports: [{port: 80}]
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shop}
      spec:
        replicas: 2
        selector:
          matchLabels: {app: shop}
        template:
          metadata:
            labels: {app: shop}
          spec:
            containers:
              - name: shop
                image: nginx:1.27   # in the sandbox, the tag `broken` never starts
                envFrom:
                  - secretRef: {name: shop}
