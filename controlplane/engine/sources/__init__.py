"""Keeps resources in step with their sources: poll, render on a change, and save the result as a revision."""
