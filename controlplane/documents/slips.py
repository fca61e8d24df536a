"""Names what a web page, a word processor or another format left where YAML or JSON has its syntax.

A parser takes most of it for part of a key or a value, and fails lines later or not at all.
"""

import re
import unicodedata
from collections.abc import Collection

_SPACES = "\u00a0\u2000-\u200d\u202f\u205f\u2060\u3000\ufeff"
_QUOTES = "\u2018\u2019\u201c-\u201e"
_DASHES = "\u2013\u2014\u2212\u2022"
_COLON = "\uff1a"
_REPLACEMENTS = {
    f"[{_SPACES}]": "an ordinary space, or remove it",
    f"[{_QUOTES}]": "a straight quote",
    f"[{_DASHES}]": "a hyphen",
    _COLON: "a colon and a space",
}
_KEY = r"""["']?[A-Za-z0-9_./-]++["']?"""
_AT_THE_START = re.compile(
    "|".join(
        [
            rf"-*+([{_SPACES}])",
            rf"([{_DASHES}])\s",
            rf"([{_QUOTES}]){_KEY}[{_QUOTES}]:",
            rf"{_KEY}:([{_SPACES}])",
            rf"{_KEY}({_COLON})",
            r"(//|/\*)\s",
        ]
    )
)
_AROUND_A_KEY = re.compile(rf"^([{_QUOTES}])|([{_SPACES}])\Z")
_IN_JSON = re.compile(rf"([{_SPACES}{_QUOTES}{_COLON}])|(//|/\*)")
_SUSPECT = re.compile(rf"[{_SPACES}{_QUOTES}{_DASHES}{_COLON}]")
_COMMENT = re.compile(r"/[/*]\s")
INDENT = re.compile(r" *+(?:- ++)*+")


def may_be_in(text: str) -> bool:
    return bool(_COMMENT.search(text) or (not text.isascii() and _SUSPECT.search(text)))


def in_unquoted(text: str, is_key: bool) -> str | None:
    """For a key, or for a value that starts its line and so may be meant as one."""
    return _named(_AT_THE_START.match(text) or (_AROUND_A_KEY.search(text) if is_key and not text.isascii() else None))


def in_broken_lines(text: str, numbers: Collection[int]) -> tuple[int, str] | None:
    """The first slip in lines that a parser found fault with, where there is less need for caution."""
    lines = text.split("\n", max(numbers))
    found = ((number, _in_line(lines[number - 1])) for number in sorted(numbers) if 0 < number <= len(lines))
    return next(((number, slip) for number, slip in found if slip), None)


def _in_line(line: str) -> str | None:
    text = INDENT.sub("", line, count=1)
    if text.startswith("```"):
        return "``` belongs to Markdown; remove the line"
    # A list's item may well be such a word, as in "- nginx:1.27".
    if re.match(rf" *+{_KEY}:[^\s/:]\S*+\s*+$", line):
        return in_unquoted(text, False) or "a key needs a space after its colon"
    return in_unquoted(text, False) or _named(re.match(r"(//|/\*)", text))


def in_json(text: str, position: int) -> str | None:
    """For the place where text stops being JSON."""
    return _named(_IN_JSON.match(text, position))


def _named(match: re.Match[str] | None) -> str | None:
    if match is None:
        return None
    found = next(filter(None, match.groups()))
    if found.startswith("/"):
        return f"{found} starts no comment: JSON has none, and YAML's start with #"
    name = f"{unicodedata.name(found).lower()} (U+{ord(found):04X})"
    replacement = next(words for characters, words in _REPLACEMENTS.items() if re.match(characters, found))
    return f"the character {name} is not syntax; type {replacement}, or quote the text if it is meant"
