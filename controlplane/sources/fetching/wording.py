"""Other people's text in our messages."""


def shown(text: str, most: int = 200) -> str:
    """Short, on one line and storable."""
    cut = text if len(text) <= most else f"{text[:most]}…"
    return "".join(character if character.isprintable() else "?" for character in cut)


def shown_url(url: str) -> str:
    """The query of a redirect often holds a signature."""
    return shown(url.partition("?")[0])
