apiVersion: controlplane.internal/v1
kind: Bundle
metadata:
  name: podinfo
  namespace: default
spec:
  source:
    chart:
      repository: https://stefanprodan.github.io/podinfo
      name: podinfo
      version: 6.x   # follows each new release in this range
    helm:
      values:
        replicaCount: 2
        ui: {message: Deployed from a chart}
    interval: 10m
