# Apply it in the context controlplane-fleet. The labels are those that `up` gives its clusters.
apiVersion: controlplane.internal/v1
kind: Fleet
metadata:
  name: hello
spec:
  clusterSelector:
    matchLabels: {sandbox: "true"}
  template:
    apiVersion: controlplane.internal/v1
    kind: Bundle
    metadata: {namespace: default}
    spec:
      source:
        chart:
          repository: https://charts.example   # `up --demo` puts in its own, made from the folder hello
          name: hello
          version: 1.0.0   # the demo also has 1.1.0, and 1.2.0, whose image never starts
        helm:
          values: {region: "${cluster.labels.region}"}
  waves:
    - name: canary
      clusterSelector:
        matchLabels: {env: staging}
    - name: prod
      maxConcurrent: 1
      approval: Required
