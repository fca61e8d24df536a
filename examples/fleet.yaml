# Apply it under /fleet, or in the context controlplane-fleet. The labels are those that `up` gives its clusters.
apiVersion: controlplane.internal/v1
kind: Fleet
metadata:
  name: storefront
spec:
  clusterSelector:
    matchLabels: {sandbox: "true"}
  template:
    apiVersion: controlplane.internal/v1
    kind: Bundle
    metadata: {namespace: default}
    spec:
      objects:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: storefront}
          spec:
            progressDeadlineSeconds: 30
            selector:
              matchLabels: {app: storefront}
            template:
              metadata:
                labels: {app: storefront}
              spec:
                containers:
                  - name: web
                    image: nginx:1.27   # in a sandbox, the tag `broken` never starts, which halts the rollout
                    env:
                      - {name: CLUSTER, value: "${cluster.name}"}
                      - {name: REGION, value: "${cluster.labels.region}"}
  waves:
    - name: canary
      clusterSelector:
        matchLabels: {env: staging}
      soak: 5s
    - name: prod
      maxConcurrent: 50%
      approval: Required
