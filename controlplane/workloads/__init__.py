"""What lies below a workload, read from its cluster on demand. It uses no database."""
