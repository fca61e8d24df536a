"""Finds and replaces values in YAML as a person typed it. The text has been read once, so it is within the limits."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from controlplane.documents import scalars
from controlplane.documents.values import canonical, field_path

# A value's last two keys, and the value.
_Sign = tuple[tuple[str, ...], bytes]


def roots_of(text: str) -> list[Any]:
    """Without empty documents. None at all for JSON that is not also YAML."""
    try:
        return [root for root in yaml.compose_all(text, yaml.CSafeLoader) if root.value != ""]
    except yaml.YAMLError:
        return []


def has_comments(text: str) -> bool:
    """A comment is a `#` that lies in no token."""
    # The scanner does not count a byte order mark.
    text, position = text.removeprefix("\ufeff"), 0
    with suppress(yaml.YAMLError):
        for token in yaml.scan(text, yaml.CSafeLoader) if "#" in text else ():
            if "#" in text[position : token.start_mark.index]:
                return True
            position = max(position, token.end_mark.index)
    return False


def _children(node: Any) -> Iterator[tuple[str | int, Any, Any]]:
    """Each one's key, the node that starts it, and its value."""
    if isinstance(node, yaml.MappingNode):
        yield from ((str(key.value), key, value) for key, value in node.value)
    elif isinstance(node, yaml.SequenceNode):
        yield from ((index, item, item) for index, item in enumerate(node.value))


def lies_in(field: str, outer: str) -> bool:
    return f"{field}.".startswith((f"{outer}.", f"{outer}["))


def line_of(node: Any, field: str, path: tuple[str | int, ...] = (), start: Any = None) -> int:
    """Of the field or, if that is missing, of the nearest one around it. `path` leads to the node."""
    for key, first, value in _children(node):
        if lies_in(field, field_path([*path, key])):
            return line_of(value, field, (*path, key), first)
    return int((start or node).start_mark.line) + 1


def with_values_replaced(text: str, before: Any, after: Any, keys: tuple[str, ...] = ()) -> str:
    """Comments and layout stay. It goes by keys and values, not by whole paths, so read the result to be sure of it."""
    wanted, spans = dict(_replacements(before, after, keys)), {}

    def walk(node: Any, keys: tuple[str, ...]) -> None:
        if isinstance(node.value, str):
            typed = node.value if node.style else scalars.resolve(node.value)
            if new := wanted.get((keys[-2:], canonical(typed))):
                spans[node.start_mark.index, node.end_mark.index] = f'"{new}"' if node.style == '"' else new
        for key, _, value in _children(node):
            walk(value, (*keys, key) if isinstance(key, str) else keys)

    for root in roots_of(text):
        walk(root, keys)
    pieces, position = [], 0
    for (start, end), new in sorted(spans.items()):
        pieces += [text[position:start], new]
        position = start + len(text[start:end].rstrip())
    return "".join([*pieces, text[position:]])


def _replacements(before: Any, after: Any, keys: tuple[str, ...]) -> Iterator[tuple[_Sign, str]]:
    if before == after:
        return
    if isinstance(after, str):
        yield (keys[-2:], canonical(before)), after
    elif isinstance(after, dict):
        for key, item in after.items():
            yield from _replacements(before[key], item, (*keys, key))
    else:
        for old, new in zip(before, after, strict=True):
            yield from _replacements(old, new, keys)
