"""Other people's text in our messages."""

import re


def shown(text: str, most: int = 200) -> str:
    """Short, on one line and storable."""
    cut = text if len(text) <= most else f"{text[:most]}…"
    return "".join(character if character.isprintable() else "?" for character in cut)


def shown_url(url: str) -> str:
    """Without a password, and without the query, where a redirect often has a signature."""
    return shown(re.sub(r"//[^/@:]*+:[^/]*@", "//", url.partition("?")[0][:2000]))
