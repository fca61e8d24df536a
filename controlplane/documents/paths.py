"""Paths to fields as people write them: `spec.containers[name=app].image`, `metadata.labels[a.b/c]`."""

import re
from dataclasses import dataclass

_SEGMENT = re.compile(r"\.([\w$@-]+)|\[(\*)]|\[([\w-]+)=([^]]*)]|\[(?!\d+])([^]=]+)]")


@dataclass(frozen=True)
class Items:
    """The items of a list whose `key` has this value; with no key, all of them."""

    key: str = ""
    value: str = ""

    def include(self, item: object) -> bool:
        return isinstance(item, dict) and (not self.key or str(item.get(self.key)) == self.value)


Segment = str | Items


def parse_path(text: str) -> tuple[Segment, ...]:
    segments: list[Segment] = []
    dotted, position = f".{text.removeprefix('.')}", 0
    while match := _SEGMENT.match(dotted, position):
        field, star, key, value, quoted = match.groups()
        segments.append(Items() if star else Items(key, value) if key else field or quoted)
        position = match.end()
    if position < len(dotted) or not isinstance(segments[-1], str) or len(segments) > 50:
        raise ValueError(
            "must be a path to a field, such as spec.replicas, metadata.annotations[example.com/key], "
            "spec.containers[name=app].image or webhooks[*].clientConfig"
        )
    return tuple(segments)
