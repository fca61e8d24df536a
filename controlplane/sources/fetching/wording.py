"""Other people's text in our messages."""

import re

_CREDENTIALS = re.compile(r"(?<=://)(?!(?<=ssh://)[\w.-]++@)[^/]*@")


def shown(text: str, most: int = 200) -> str:
    """Short, on one line and storable."""
    cut = text if len(text) <= most else f"{text[:most]}…"
    return "".join(character if character.isprintable() else "?" for character in cut)


def shown_url(url: str) -> str:
    """Without the places where a token may be: before the host, and in the query. An SSH user stays."""
    return shown(_CREDENTIALS.sub("", url.partition("?")[0]))
