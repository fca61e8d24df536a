"""Two commands, run from a checkout: `python -m benchmarks.speed` and `python -m benchmarks.faults`."""
