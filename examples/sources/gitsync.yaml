# Keeps the Fleets and bundles in a Git folder in step. Apply it under /fleet, or in the context controlplane-fleet.
apiVersion: controlplane.internal/v1
kind: GitSync
metadata:
  name: platform
spec:
  source:
    git:
      url: https://git.example/platform.git   # put in your own, with files such as ../fleet.yaml in that folder
      ref: main
      path: resources
  cluster: sandbox
