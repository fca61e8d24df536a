class ClientError(Exception):
    """Its arguments are lines for the user."""


class Unanswered(ClientError):
    """The server gave no answer of its own, and may do so on another try."""
