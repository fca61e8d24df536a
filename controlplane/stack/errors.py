class StackError(Exception):
    """Something that the person who started the stack can put right; the message says how."""
