"""Builds JSON values from libyaml's events by kubectl's rules.

Working on events lets a limit stop the parse at once; a loader would compose the whole tree first.
"""

import base64
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import orjson
import yaml

from controlplane.documents import limits, scalars, slips
from controlplane.documents.errors import UnreadableError
from controlplane.documents.values import Object, is_storable

_TAG = "tag:yaml.org,2002:"
_TYPES_BY_TAG: dict[str, tuple[type, ...]] = {
    f"{_TAG}bool": (bool,),
    f"{_TAG}int": (int,),
    f"{_TAG}float": (int, float),
    f"{_TAG}null": (type(None),),
}


@dataclass(frozen=True)
class _Anchored:
    value: Any
    size: int
    height: int


def _is_bare(scalar: Any) -> bool:
    return not (scalar.style or scalar.tag or scalar.anchor)


class YamlReader:
    def __init__(self, text: str, last_key_wins: bool = False) -> None:
        """`last_key_wins` is Helm's rule for a repeated key, which published charts rely on."""
        self._text = text
        self._last_key_wins = last_key_wins
        self._may_hold_slips = slips.may_be_in(text)
        self._anchors: dict[str, _Anchored] = {}
        # Unquoted text that has been read and is fine anywhere, with its meaning. Most keys and values repeat.
        self._known: dict[str, scalars.Scalar] = {}
        self._document = 0
        self._deepest = 0
        self._values = 0
        self._aliased_values = 0
        self._aliased_bytes = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        """Each document's first line and its value."""
        self._events = yaml.parse(self._text, Loader=yaml.CSafeLoader)
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._document += 1
                    self._anchors.clear()
                    root: Any = next(self._events)
                    yield root.start_mark.line + 1, self._value(root, 0)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            problem = " ".join(filter(None, [error.problem, error.context]))
            # The scanner reads ahead, so it can reach its own, higher limit before we reach ours.
            if "maximum nesting depth" in problem:
                problem = limits.TOO_DEEP
            elif error.problem_mark and self._starts_with_tab(error.problem_mark):
                problem = "YAML is indented with spaces, and this line starts with a tab"
            elif line and (found := slips.in_broken_lines(self._text, self._suspects(line, error.context_mark))):
                line, problem = found
            raise UnreadableError(problem, document=max(self._document, 1), line=line) from None
        except yaml.reader.ReaderError as error:
            line = self._text.encode().count(b"\n", 0, error.position) + 1
            raise UnreadableError(error.reason, line=line) from None
        except UnicodeDecodeError:
            raise UnreadableError("a tag's escapes are not UTF-8", document=self._document) from None

    def _suspects(self, line: int, context: Any) -> list[int]:
        """A line that was taken for a plain value runs on into the next one, and the parser stops there."""
        return [line - 1, line, *([context.line + 1] if context else [])]

    def _refuse_slip(self, event: Any, is_key: bool) -> None:
        if not event.style and (slip := slips.in_unquoted(event.value, is_key)):
            mark: Any = event.start_mark
            if is_key or slips.INDENT.fullmatch(self._text, mark.index - mark.column, mark.index):
                self._refuse(event, slip)

    def _starts_with_tab(self, mark: Any) -> bool:
        return self._text[mark.index - mark.column : mark.index + 1].lstrip(" ").startswith("\t")

    def _refuse(self, event: Any, problem: str) -> NoReturn:
        raise UnreadableError(problem, document=self._document, line=event.start_mark.line + 1)

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._values += size
        if depth > self._deepest:
            self._deepest = depth
            if depth > limits.MAX_DEPTH:
                self._refuse(event, limits.TOO_DEEP)
        if self._values > limits.MAX_VALUES:
            self._refuse(event, limits.TOO_MANY_VALUES)

    def _value(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.ScalarEvent and event.value in self._known and _is_bare(event):
            self._count(event, 1, depth)
            return self._known[event.value]
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._node(event, depth)
        values_before, deepest_before, self._deepest = self._values, self._deepest, depth
        value = self._node(event, depth)
        self._anchors[event.anchor] = _Anchored(value, self._values - values_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _node(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.ScalarEvent:
            self._count(event, 1, depth)
            if self._may_hold_slips and not event.style and slips.in_unquoted(event.value, is_key=True):
                self._refuse_slip(event, is_key=False)
            elif _is_bare(event):
                return self._known.setdefault(event.value, self._scalar(event))
            return self._scalar(event)
        self._count(event, 1, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1)
        items = []
        while type(item := next(self._events)) is not yaml.SequenceEndEvent:
            items.append(self._value(item, depth + 1))
        return items

    def _alias(self, event: Any, depth: int) -> Any:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            self._refuse(event, "an alias names no earlier anchor; quote text that starts with *")
        serialised = orjson.dumps(anchored.value)
        self._aliased_values += anchored.size
        self._aliased_bytes += len(serialised)
        if self._aliased_values > limits.MAX_ALIASED_VALUES or self._aliased_bytes > limits.MAX_ALIASED_BYTES:
            self._refuse(event, limits.TOO_MUCH_ALIASING)
        self._count(event, anchored.size, depth + anchored.height)
        return orjson.loads(serialised)

    def _scalar(self, event: Any) -> scalars.Scalar:
        value: scalars.Scalar = event.value
        if event.tag in _TYPES_BY_TAG or (event.tag is None and not event.style):
            value = scalars.resolve(event.value)
            if event.tag and type(value) not in _TYPES_BY_TAG[event.tag]:
                self._refuse(event, f"the value does not fit its tag !!{event.tag.removeprefix(_TAG)}")
        elif event.tag == f"{_TAG}binary":
            try:
                value = base64.b64decode(event.value).decode()
            except ValueError:
                self._refuse(event, "a !!binary value must be base64 of UTF-8 text")
        if isinstance(value, str) and not is_storable(value):
            self._refuse(event, "text holds a NUL character")
        if isinstance(value, float) and not math.isfinite(value):
            self._refuse(event, "JSON has no infinity or NaN; quote the value if it is text")
        return value

    def _mapping(self, depth: int) -> Object:
        mapping: Object = {}
        written: set[str] = set()
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            if type(event) is yaml.ScalarEvent and event.value == "<<" and not event.style:
                self._merge(event, mapping, self._value(next(self._events), depth))
                continue
            if self._may_hold_slips and type(event) is yaml.ScalarEvent and event.value not in self._known:
                self._refuse_slip(event, is_key=True)
            key = self._value(event, depth)
            if key is None or isinstance(key, dict | list):
                self._refuse(event, "a key must be text, a number or a boolean; is a {{ template }} left in?")
            name = key if isinstance(key, str) else str(key).lower()
            if name in written and not self._last_key_wins:
                self._refuse(event, f"the key {name[:100]!r} appears twice; is a --- missing?")
            written.add(name)
            mapping[name] = self._value(next(self._events), depth)
        return mapping

    def _merge(self, event: Any, mapping: Object, sources: Any) -> None:
        merged: Object = {}
        for source in reversed(sources) if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                self._refuse(event, "<< takes a mapping or a list of mappings")
            merged.update(source)
        if not self._last_key_wins and (overridden := sorted(merged.keys() & mapping.keys())):
            self._refuse(
                event,
                f"<< would override the key {overridden[0][:100]!r} written before it, "
                "which tools read differently; put << first",
            )
        mapping.update(merged)
