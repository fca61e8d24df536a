"""OpenAPI 3.0, made from the routes and from each kind's models."""
