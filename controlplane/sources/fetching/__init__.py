"""Git repositories and charts, fetched under the address rule and cached on disk."""
