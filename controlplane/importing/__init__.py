"""Turns the objects of Argo CD and Flux into bundles. It reads files alone: no database, cluster or repository."""
