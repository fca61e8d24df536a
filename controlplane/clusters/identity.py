"""How a cluster is asked who it is."""

# Its uid is the cluster's identity. Unlike /version, reading it needs the cluster's storage to work.
IDENTITY_PATH = "/api/v1/namespaces/kube-system"
PROBE_EVERY_SECONDS = 5
PROBE_TIMEOUT_SECONDS = 4
