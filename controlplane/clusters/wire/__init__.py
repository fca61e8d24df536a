"""HTTP/2 and HTTP/1.1 on an event loop, for GET alone. Every failure here is an OSError."""
