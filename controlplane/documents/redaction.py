"""Keeps secret values out of text, such as a server's error that quotes what we sent."""

import base64
import contextlib
import json
from collections.abc import Iterator
from typing import Any

from controlplane.documents.values import storable

MASK = "[redacted]"
LONGEST_MESSAGE = 2000
# Hiding every "1" or "on" would make messages unreadable and show the value by its absence.
SHORTEST_HIDDEN = 4
_GO_JSON = {ord(character): f"\\u{ord(character):04x}" for character in "&<>"}


class Redactor:
    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._spellings: list[str] | None = []

    @property
    def knows_any(self) -> bool:
        return bool(self._secrets)

    def learn(self, value: Any) -> None:
        """Every text within the value is secret."""
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self.learn(item)
        elif value is not None and not isinstance(value, bool) and str(value) not in self._secrets:
            self._secrets.add(str(value))
            self._spellings = None

    def _longest_first(self, shortest: int) -> Iterator[str]:
        if self._spellings is None:
            spellings = {spelling for secret in self._secrets for spelling in _spellings(secret)}
            self._spellings = sorted(spellings, key=len, reverse=True)
        return (spelling for spelling in self._spellings if len(spelling) >= shortest)

    def finds_in(self, text: str, shortest: int) -> bool:
        return any(spelling in text for spelling in self._longest_first(shortest))

    def hide(self, text: str) -> str:
        for spelling in self._longest_first(SHORTEST_HIDDEN):
            text = text.replace(spelling, MASK)
        return text

    def hide_within(self, value: Any) -> Any:
        if self._secrets and isinstance(value, dict):
            return {key: self.hide_within(item) for key, item in value.items()}
        if self._secrets and isinstance(value, list):
            return [self.hide_within(item) for item in value]
        return self.hide(value) if isinstance(value, str) else value

    def message(self, text: str) -> str:
        """Text fit to store: no secret, nothing that Postgres refuses, and not too long."""
        text = storable(self.hide(text))
        return text if len(text) <= LONGEST_MESSAGE else f"{text[: LONGEST_MESSAGE - 1]}…"


def _spellings(secret: str) -> Iterator[str]:
    texts = [secret, base64.b64encode(secret.encode(errors="replace")).decode()]
    with contextlib.suppress(ValueError):
        texts.append(base64.b64decode(secret, validate=True).decode())
    for text in texts:
        as_json = json.dumps(text, ensure_ascii=False)[1:-1]
        yield from (text, text.strip(), repr(text)[1:-1], json.dumps(text)[1:-1], as_json, as_json.translate(_GO_JSON))
