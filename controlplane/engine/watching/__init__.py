"""Keeps the inventory in step with the clusters, one holder per cluster and kind."""
