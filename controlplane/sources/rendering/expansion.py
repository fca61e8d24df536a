"""The ${…} expressions of Flux's envsubst, which follows a part of bash."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from controlplane.documents.limits import MAX_BODY_BYTES

MAX_NESTING = 20
_START = re.compile(r"\$\$|\$\{")
_HEAD = re.compile(r"(#?)(\w+)(:[-=?+]|=|:|,,?|\^\^?|##?|%%?|/[/#%]?|)")
_DEFAULTS = ("=", ":=", ":-", ":?", ":+")
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class MalformedError(Exception):
    pass


class UnsetError(Exception):
    def __init__(self, variable: str) -> None:
        self.variable = variable


class TooLargeError(Exception):
    pass


class Expander:
    """For one render, as it bounds the work of all its texts together."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        # As in Flux, so that a Secret made from a file brings no last newline along.
        self._variables = {name: value.replace("\n", "") for name, value in variables.items()}
        self._spent = 0

    def expanded(self, text: str) -> str:
        pieces, at = [], 0
        while start := _START.search(text, at):
            pieces.append(text[at : start.start()])
            value, at = ("$", start.end()) if start[0] == "$$" else self._expression(text, start.end(), 0)
            pieces.append(value)
        return "".join([*pieces, text[at:]])

    def _spend(self, characters: int) -> None:
        self._spent += characters
        if self._spent > MAX_BODY_BYTES:
            raise TooLargeError

    def _expression(self, text: str, at: int, depth: int) -> tuple[str, int]:
        head = _HEAD.match(text, at)
        if not head or (head[1] and head[3]) or depth > MAX_NESTING:
            raise MalformedError
        (counted, name, operator), at = head.groups(), head.end()
        arguments = []
        if operator.startswith("/") or operator == ":":
            argument, at = self._argument(text, at, depth, "/" if operator != ":" else ":}", operator != ":")
            arguments.append(argument)
            at += text[at] != "}"
        if operator[:1] not in ("", ",", "^"):
            argument, at = self._argument(text, at, depth, "}", operator.startswith("/"))
            arguments.append(argument)
        if not text.startswith("}", at):
            raise MalformedError
        if name not in self._variables and operator not in _DEFAULTS:
            raise UnsetError(name)
        value = self._variables.get(name, "")
        self._spend(len(value))
        return str(len(value.encode())) if counted else self._applied(operator, value, *arguments), at + 1

    def _argument(self, text: str, at: int, depth: int, ends: str, has_escapes: bool) -> tuple[str, int]:
        pieces = []
        while at < len(text) and text[at] not in ends:
            if text.startswith("${", at):
                value, at = self._expression(text, at + 2, depth + 1)
            elif has_escapes and text.startswith(("\\/", "\\\\", "$$"), at):
                value, at = text[at + 1], at + 2
            else:
                value, at = text[at], at + 1
            pieces.append(value)
        if at == len(text):
            raise MalformedError
        return "".join(pieces), at

    def _applied(self, operator: str, value: str, first: str = "", second: str = "") -> str:
        if operator in _DEFAULTS:
            return value or first
        if operator == ":":
            return _slice(value, first, second)
        if operator.startswith("/"):
            self._spend(len(second) * (value.count(first) if operator == "//" else 1))
            return _replaced(operator, value, first, second)
        if operator.startswith(("#", "%")):
            return self._trimmed(operator, value, first)
        cased = len(value) if len(operator) == 2 else len(operator)
        return (value[:cased].lower() if "," in operator else value[:cased].upper()) + value[cased:]

    def _trimmed(self, operator: str, value: str, pattern: str) -> str:
        lengths = range(1, len(value) + 1)
        for length in lengths if len(operator) == 1 else reversed(lengths):
            self._spend(length + len(pattern))
            cut, rest = (value[:length], value[length:]) if "#" in operator else (value[-length:], value[:-length])
            if fnmatchcase(cut, _as_fnmatch(pattern)):
                return rest
        return value


def _as_fnmatch(pattern: str) -> str:
    return re.sub(r"\\(.)", lambda escape: f"[{escape[1]}]" if escape[1] in "*?[" else escape[1], pattern).replace(
        "[^", "[!"
    )


def _slice(value: str, start: str, length: str) -> str:
    if not _INTEGER.fullmatch(start) or (length and not _INTEGER.fullmatch(length)):
        return value
    return value[int(start) :][: int(length) if length else None]


def _replaced(operator: str, value: str, old: str, new: str) -> str:
    if operator == "/#":
        return new + value.removeprefix(old) if value.startswith(old) else value
    if operator == "/%":
        return value.removesuffix(old) + new if value.endswith(old) else value
    return value.replace(old, new, -1 if operator == "//" else 1)
