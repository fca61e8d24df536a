"""Keys as Helm's --set spells them: `a.b[0].c`, with a backslash before a dot that is part of a name."""

import re
from typing import Any

from controlplane.documents.values import Object

ValuePath = tuple[str | int, ...]

_STEP = re.compile(r"\.((?:\\.|[^\\.\[=,])+)|\[([0-9]{1,4})]")
_DEEPEST = 30


def value_path(text: str) -> ValuePath:
    steps: list[str | int] = []
    dotted, position = f".{text}", 0
    while match := _STEP.match(dotted, position):
        steps.append(int(match[2]) if match[2] else re.sub(r"\\(.)", r"\1", match[1]))
        position = match.end()
    if position < len(dotted) or len(steps) > _DEEPEST:
        raise ValueError("names no value; write a key as in image.tag or hosts[0].name")
    return tuple(steps)


def value_at(values: Any, path: ValuePath) -> Any:
    for step in path:
        if isinstance(step, int):
            values = values[step] if isinstance(values, list) and step < len(values) else None
        else:
            values = values.get(step) if isinstance(values, dict) else None
    return values


def put(values: Object, path: ValuePath, value: Any) -> None:
    holder: Any = values
    for step, following in zip(path, [*path[1:], None], strict=True):
        if isinstance(step, int):
            holder.extend([None] * (step + 1 - len(holder)))
        wanted = list if isinstance(following, int) else dict
        if following is None:
            holder[step] = value
        elif not isinstance(value_at(holder, (step,)), wanted):
            holder[step] = wanted()
        holder = holder[step]
