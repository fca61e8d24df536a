"""Clusters, grants, tokens and backups: what REST, the admin and the commands share."""
