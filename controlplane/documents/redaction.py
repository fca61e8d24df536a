"""Keeps secret values out of text, such as a server's error that quotes what we sent."""

import base64
import contextlib
import json
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any
from urllib.parse import quote

from controlplane.documents.quotes import BYTES_PER_ENTRY, SHORTEST_WHOLE, QuoteFinder, Span, merged
from controlplane.documents.values import storable

MASK = "[redacted]"
LONGEST_MESSAGE = 2000
# Hiding every "1" or "on" would make messages unreadable and show the value by its absence.
SHORTEST_HIDDEN = SHORTEST_WHOLE
_GO_JSON = {ord(character): f"\\u{ord(character):04x}" for character in "&<>"}
_WORD = re.compile(r"""[^\s/"'(),;\[\]]+""")
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9+/=_.:@-]*")
NAMING_KEYS = {"apiVersion", "kind", "namespace", "name", "image"}


class SecretSet:
    """Values that are indexed once, when first needed, for many redactors on any thread."""

    def __init__(self, values: Any, has_grown: Callable[[], None] = lambda: None) -> None:
        self.texts = frozenset(texts_in(values))
        self._bytes = sum(BYTES_PER_ENTRY + text.__sizeof__() for text in self.texts)
        self._unfiled = list(self.texts)
        self._finder = QuoteFinder()
        self._has_grown = has_grown
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return self._bytes + self._finder.size

    def spans_in(self, text: str) -> list[Span]:
        with self._using():
            return self._finder.spans_in(text)

    def holds_whole(self, text: str, shortest: int) -> bool:
        with self._using():
            return self._finder.holds_whole(text, shortest)

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        with self._lock:
            before = self.size
            while self._unfiled:
                _teach(self._finder, self._unfiled.pop())
            yield
        if self.size != before:
            self._has_grown()


class Redactor:
    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._unfiled: list[str] = []
        self._finder = QuoteFinder()
        self._shared: list[SecretSet] = []
        self._public: set[str] = set()
        self._unread_names: list[Iterable[str]] = []
        self._shared_public: list[frozenset[str]] = []
        self._unread_words: list[Iterable[frozenset[str]]] = []

    @property
    def knows_any(self) -> bool:
        return bool(self._secrets or self._shared)

    def include(self, sets: Iterable[SecretSet]) -> None:
        """As `learn`, at no cost for each value."""
        self._shared += [one for one in sets if one.texts and one not in self._shared]

    def learn(self, value: Any) -> None:
        """Every text within the value is secret."""
        for text in texts_in(value):
            if text not in self._secrets:
                self._secrets.add(text)
                self._unfiled.append(text)

    def spare(self, names: Iterable[str]) -> None:
        """Names that are shown anyway. Hiding one would only tell that a secret equals it.

        They are read once a quote is found, so a generator may do work that is seldom needed.
        """
        self._unread_names.append(names)

    def spare_words(self, sets: Iterable[frozenset[str]]) -> None:
        """Likewise for what `words_in` made of names, at no cost for each name."""
        self._unread_words.append(sets)

    def finds_in(self, text: str, shortest: int) -> bool:
        """Whether the text holds a whole secret of at least this length."""
        return any(finder.holds_whole(text, shortest) for finder in self._finders_for(text))

    def is_secret(self, number: float) -> bool:
        """Only as a whole, since a number's digits quote nothing."""
        text = str(number).removesuffix(".0")
        sets = [self._secrets, *(shared.texts for shared in self._shared)]
        return len(text) >= SHORTEST_HIDDEN and any(text in texts or f"{text}.0" in texts for texts in sets)

    def hide(self, text: str) -> str:
        """Also parts of long secrets, since programs cut what they quote."""
        return self._masked(text, self._quotes_in(text))

    def hide_whole(self, text: str) -> str:
        """For a manifest's values, which often share a host name or a line with a secret file."""
        spans = self._quotes_in(text) if self.finds_in(text, SHORTEST_HIDDEN) else []
        return self._masked(text, [one for one in spans if self.finds_in(text[slice(*one)], SHORTEST_HIDDEN)])

    def hide_within(self, value: Any) -> Any:
        if self.knows_any and isinstance(value, dict):
            return {key: self.hide_within(item) for key, item in value.items()}
        if self.knows_any and isinstance(value, list):
            return [self.hide_within(item) for item in value]
        return self.hide(value) if isinstance(value, str) else value

    def message(self, text: str) -> str:
        """Text fit to store: no secret, nothing that Postgres refuses, and not too long."""
        text = storable(self.hide(text))
        return text if len(text) <= LONGEST_MESSAGE else f"{text[: LONGEST_MESSAGE - 1]}…"

    def _finders_for(self, text: str) -> list[QuoteFinder | SecretSet]:
        if not self.knows_any or len(text) < SHORTEST_HIDDEN:
            return []
        while self._unfiled:
            secret = self._unfiled.pop()
            if not any(secret in shared.texts for shared in self._shared):
                _teach(self._finder, secret)
        return [self._finder, *self._shared]

    def _quotes_in(self, text: str) -> list[Span]:
        return merged(*(finder.spans_in(text) for finder in self._finders_for(text)))

    def _is_public(self, word: str) -> bool:
        return word in self._public or any(word in words for words in self._shared_public)

    def _masked(self, text: str, spans: list[Span]) -> str:
        if not spans:
            return text
        while self._unread_names:
            self._public |= words_in(self._unread_names.pop())
        while self._unread_words:
            self._shared_public += self._unread_words.pop()
        nameless = _WORD.sub(
            lambda word: " " * len(word[0]) if self._is_public(word[0].rstrip(".:")) else word[0], text
        )
        pieces, shown_from = [], 0
        for start, end in _without_outer_spaces(text, spans):
            lies_in_names = _WORD.search(text, start, end) and not _WORD.search(nameless, start, end)
            if not (lies_in_names or self._is_public(text[start:end])):
                pieces += [text[shown_from:start], MASK]
                shown_from = end
        return "".join([*pieces, text[shown_from:]])


def _without_outer_spaces(text: str, spans: list[Span]) -> Iterator[Span]:
    """A secret file has spaces around its words and before its lines, as any text has."""
    for start, end in spans:
        if quoted := text[start:end].strip(" "):
            first = text.index(quoted[0], start)
            yield first, first + len(quoted)


def words_in(names: Iterable[str]) -> frozenset[str]:
    return frozenset(_WORD.findall(" ".join(names)))


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def names_in(
    value: Any, secret: Collection[tuple[str | int, ...]] = (), path: tuple[str | int, ...] = ()
) -> Iterator[str]:
    """What a document calls its objects, their parts and their images, outside the paths that are secret."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if isinstance(item, dict | list) and (*path, key) not in secret:
            yield from names_in(item, secret, (*path, key))
        elif key in NAMING_KEYS and isinstance(item, str) and (*path, key) not in secret:
            yield item


def _teach(finder: QuoteFinder, secret: str) -> None:
    for spelling in _spellings(secret):
        finder.add(spelling)


def _spellings(secret: str) -> Iterator[str]:
    texts = [secret, base64.b64encode(secret.encode(errors="replace")).decode()]
    with contextlib.suppress(ValueError):
        texts.append(base64.b64decode(secret, validate=True).decode())
    for text in texts:
        as_bytes = text.encode(errors="replace")
        yield text
        if not _NEVER_ESCAPED.fullmatch(text):
            as_json = json.dumps(text, ensure_ascii=False)[1:-1]
            yield from (text.strip(), repr(text)[1:-1], json.dumps(text)[1:-1], as_json, as_json.translate(_GO_JSON))
            yield repr(as_bytes)[2:-1]
        # A file of several lines does not go into a URL, and each spelling of it would take time.
        if len(text) <= LONGEST_MESSAGE:
            yield quote(as_bytes, safe="")
