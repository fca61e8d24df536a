"""Fleets: one template, rolled over many clusters in waves."""
