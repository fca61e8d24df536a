"""Kubernetes-shaped documents as plain values: reading, writing, names and selectors. No Django here."""
