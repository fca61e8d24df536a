replicas: 1
region: unknown
