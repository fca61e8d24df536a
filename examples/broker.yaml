apiVersion: knative.stream-stack.tanx/v1
kind: Broker
metadata:
  name: orders
  namespace: default
spec:
  selector:
    matchLabels:
      tier: fast
  partition:
    counter:
      count: 50000
  dispatcher:
    replicas: 2
