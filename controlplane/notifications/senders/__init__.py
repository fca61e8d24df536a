"""One module for each sort of receiver."""
