"""Text that kubectl and the API server read back as the very same value."""

import json
import re
from functools import lru_cache
from typing import Any

import yaml

from controlplane.documents import scalars, slips

_MISREAD_WHEN_RAW = re.compile("[\x7f-\uffff]")
_UNICODE_LINE_BREAK = re.compile("[\x85\u2028\u2029\ufeff]")
# libyaml would escape an emoji, and with it every line break of that text. So it gets a private character and a number.
_MARK = "\ue000"
_TO_MARK = re.compile(f"[{_MARK}\U00010000-\U0010ffff]")
_MARKED = re.compile(f"{_MARK}([0-9a-f]{{6}})")
# jsonb sorts keys by length, which would put an object's name at its end.
_FIRST_KEYS = ("apiVersion", "kind", "metadata")
_RESOLVER: Any = yaml.resolver.Resolver()


def to_yaml(value: Any) -> str:
    """From events, most of which repeat. PyYAML's own way makes and resolves a node for each value."""
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    mapping, sequence = yaml.MappingStartEvent(None, None, True), yaml.SequenceStartEvent(None, None, True)
    scalar = lru_cache(maxsize=None, typed=True)(_scalar_event)

    def add(part: Any) -> None:
        if isinstance(part, dict):
            events.append(mapping)
            for key, item in ({key: part[key] for key in _FIRST_KEYS if key in part} | part).items():
                events.append(scalar(key))
                add(item)
            events.append(yaml.MappingEndEvent())
        elif isinstance(part, list | tuple):
            events.append(sequence)
            for item in part:
                add(item)
            events.append(yaml.SequenceEndEvent())
        else:
            events.append(scalar(part))

    add(value)
    events += yaml.DocumentEndEvent(), yaml.StreamEndEvent()
    text = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=2**30)
    return _MARKED.sub(lambda match: chr(int(match[1], 16)), text)


def _scalar_event(value: Any) -> yaml.ScalarEvent:
    if not isinstance(value, str):
        return yaml.ScalarEvent(
            None, None, (True, False), yaml.representer.SafeRepresenter().represent_data(value).value
        )
    may_be_plain = _RESOLVER.resolve(yaml.ScalarNode, value, (True, False)) == _RESOLVER.DEFAULT_SCALAR_TAG
    text = value if value.isascii() else _TO_MARK.sub(lambda match: f"{_MARK}{ord(match[0]):06x}", value)
    return yaml.ScalarEvent(None, None, (may_be_plain, True), text, style=_style_of(value))


def _style_of(text: str) -> str | None:
    if not isinstance(scalars.resolve(text), str) or (not text.isascii() and _UNICODE_LINE_BREAK.search(text)):
        return '"'
    if "\n" in text:
        return "|"
    return '"' if slips.in_unquoted(text, is_key=True) else None


def to_apply_body(value: Any) -> bytes:
    """JSON for a server that parses it as YAML, which refuses surrogate pairs and folds U+0085."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _MISREAD_WHEN_RAW.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()
