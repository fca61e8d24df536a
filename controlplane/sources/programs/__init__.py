"""Finds git, helm, kustomize and sops, and runs them confined."""
