"""Telling people: an outbox, the folding of what it holds into messages, and their delivery."""
