# Built from the Dockerfile and pushed to your own registry. Required.
image: ""
imagePullSecrets: []

# How people reach it, such as https://controlplane.example.com. Required.
url: ""

# A Secret with DATABASE_URL, REDIS_URL, CONTROLPLANE_SECRET_KEY and CONTROLPLANE_ENCRYPTION_KEYS. Required.
existingSecret: ""

# Further settings, as environment variables.
settings: {}

replicas:
  web: 2
  worker: 2
  watch: 2
  beat: 1

# For every process. A memory request or limit here takes the place of `memory`.
resources:
  requests: {cpu: 100m}

# Requests. worker renders sources, and so does web, for plans.
memory:
  web: 512Mi
  worker: 1Gi
  # A watcher that holds 1,000 clusters takes about 500Mi.
  watch: 256Mi
  beat: 256Mi

# Each pod's disk for fetched repositories and charts. A pod that outgrows it is replaced.
cacheSize: 20Gi

serviceAccount:
  # For `register_cluster --in-cluster`. The account has no rights until you bind a role to it.
  mountToken: false
  annotations: {}

ingress:
  enabled: false
  className: ""
  tlsSecret: ""
  annotations: {}

# For a kubeconfig, a token file or an exec plugin. Every process gets them.
# The home folder, /home/controlplane, is writable and starts empty; mount files below it.
extraVolumes: []
extraVolumeMounts: []
