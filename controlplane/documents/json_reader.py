"""Reads one JSON value, or several in a row as jq prints them, under the same limits as YAML."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NoReturn

from controlplane.documents import limits, scalars
from controlplane.documents.errors import UnreadableError
from controlplane.documents.values import UNSTORABLE, Object

_TEXT_OR_COMMA = re.compile(r'"(?:[^"\\]++|\\.)*+"?|,')
_TEXT_OR_CONSTANT = re.compile(r'"(?:[^"\\]++|\\.)*+"|(NaN|Infinity)')
_NEXT_VALUE = re.compile(r"\S")


def _float(text: str) -> int | float:
    if not math.isfinite(number := float(text)):
        raise UnreadableError("a number is out of range")
    return scalars.simplest_number(number)


def _integer(text: str) -> int | float:
    return int(text) if len(text) <= 20 and scalars.fits_64_bits(int(text)) else _float(text)


class JsonReader:
    def __init__(self, text: str, last_key_wins: bool = False) -> None:
        self._text = text
        self._last_key_wins = last_key_wins
        self._values = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        """Each value's first line and the value. Raises JSONDecodeError for text that is not JSON."""
        self._refuse_floods()
        decoder = json.JSONDecoder(
            object_pairs_hook=self._object, parse_float=_float, parse_int=self._number, parse_constant=self._constant
        )
        line, counted, position = 1, 0, 0
        while start := _NEXT_VALUE.search(self._text, position):
            line += self._text.count("\n", counted, start.start())
            counted = start.start()
            try:
                value, position = decoder.raw_decode(self._text, counted)
            except RecursionError:
                raise UnreadableError(limits.TOO_DEEP, line=line) from None
            self._check(value, 0)
            yield line, value

    def _refuse_floods(self) -> None:
        """The decoder has no hook for lists or text, and would build millions before we could count them."""
        if self._text.count(",") > limits.MAX_VALUES:
            separators = (token for token in _TEXT_OR_COMMA.finditer(self._text) if token[0] == ",")
            if next(islice(separators, limits.MAX_VALUES, None), None):
                raise UnreadableError(limits.TOO_MANY_VALUES)

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > limits.MAX_VALUES:
            raise UnreadableError(limits.TOO_MANY_VALUES)

    def _number(self, text: str) -> int | float:
        # Counted while parsing, so that a flood of numbers stops early; `_check` skips them.
        self._count(1)
        return _integer(text)

    def _constant(self, name: str) -> NoReturn:
        start = next(token.start() for token in _TEXT_OR_CONSTANT.finditer(self._text) if token[1])
        line = self._text.count("\n", 0, start) + 1
        raise UnreadableError(f"JSON has no {name}; quote the value if it is text", line=line)

    def _object(self, pairs: list[tuple[str, Any]]) -> Object:
        self._count(1 + len(pairs))
        mapping = dict(pairs)
        if len(mapping) < len(pairs) and not self._last_key_wins:
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise UnreadableError(f"the key {key[:100]!r} appears twice in one object")
        return mapping

    def _check(self, value: Any, depth: int) -> None:
        if isinstance(value, dict | list):
            if depth >= limits.MAX_DEPTH:
                raise UnreadableError(limits.TOO_DEEP)
            for item in value.values() if isinstance(value, dict) else value:
                self._check(item, depth + 1)
        text = "".join(value) if isinstance(value, dict) else value
        if isinstance(text, str) and UNSTORABLE.search(text):
            raise UnreadableError("text holds a NUL character or half a surrogate pair")
        if type(value) not in (dict, int):
            self._count(1)
