"""The local stack: real servers and our own processes on loopback, with only Python installed."""
