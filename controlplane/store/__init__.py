"""Stored resources, their history, and the one write path."""
