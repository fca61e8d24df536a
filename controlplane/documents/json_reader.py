"""Reads one JSON value, or several in a row as jq prints them, under the same limits as YAML."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any, NoReturn

from controlplane.documents import limits, scalars
from controlplane.documents.errors import UnreadableError
from controlplane.documents.values import Object, is_storable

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
            self._check(value)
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

    def _check(self, value: Any) -> None:
        """Level by level, since a call for each value would take three times as long as the parsing."""
        level = [value]
        for depth in count():
            if not level:
                return
            types = list(map(type, level))
            self._count(len(level) - types.count(dict) - types.count(int))
            objects = [one for one in level if type(one) is dict]
            lists = [one for one in level if type(one) is list]
            if (objects or lists) and depth >= limits.MAX_DEPTH:
                raise UnreadableError(limits.TOO_DEEP)
            if not is_storable("".join(chain((one for one in level if type(one) is str), *objects))):
                raise UnreadableError("text holds a NUL character or half a surrogate pair")
            level = [*chain.from_iterable(one.values() for one in objects), *chain.from_iterable(lists)]
