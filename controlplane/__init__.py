"""A Django control plane for Kubernetes."""
