"""Argo CD: Applications."""
