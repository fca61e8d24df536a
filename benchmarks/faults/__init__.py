"""Random changes under random faults, then a check that nothing was lost or harmed."""
