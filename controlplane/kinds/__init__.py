"""What a kind declares, and what its steps are handed. `reconcilers` re-exports the public names."""
