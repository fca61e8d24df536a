"""The Django admin. It writes through the same path as the REST API."""
