class UnreadableError(ValueError):
    """Input that is malformed, ambiguous or past a limit. It names places and keys, never values."""

    def __init__(self, problem: str, *, document: int | None = None, line: int | None = None) -> None:
        place = ", ".join(f"{word} {n}" for word, n in (("document", document), ("line", line)) if n)
        super().__init__(f"{place}: {problem}" if place else problem)
