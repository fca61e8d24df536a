"""Keeps a message about many things short, and harmless to a terminal."""

import re
from collections.abc import Sequence

MOST_NAMED = 5


def listing(sentences: Sequence[str], total: int = 0) -> str:
    """`total` is for a caller that has only the first few at hand."""
    unnamed = max(total, len(sentences)) - min(len(sentences), MOST_NAMED)
    parts = [*sentences[:MOST_NAMED], *([f"and {unnamed} more"] if unnamed else [])]
    return "; ".join([*(part.removesuffix(".") for part in parts[:-1]), *parts[-1:]])


def enumeration(names: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    *first, last = [*names[:MOST_NAMED], *([f"{len(names) - MOST_NAMED} more"] if len(names) > MOST_NAMED else [])]
    return f"{', '.join(first)} and {last}" if first else last


def printable(text: str) -> str:
    """On one line, with whatever could steer a terminal or reorder the text spelt out, as in `\\x1b`."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def without_steps(message: str) -> str:
    """The names of steps are the engine's words, and belong in the details."""
    return re.sub(r"(?:^|(?<=[;.:] )|(?<=\())Step [\w-]+(?: -?\d+)?: ", "", message)
