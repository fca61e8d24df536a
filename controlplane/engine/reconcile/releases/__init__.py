"""Takes one change of the objects through its stages: definitions, pre hooks, waves and post hooks."""
