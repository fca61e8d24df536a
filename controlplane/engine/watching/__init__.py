"""Keeps the inventory in step with the clusters, one watcher for each cluster."""
