"""Registered clusters and the one adapter that talks to them."""
