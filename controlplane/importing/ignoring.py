"""JSON pointers and simple jq paths, as the paths of `ignoreFields`."""

import re
from collections.abc import Iterator

from controlplane.documents.paths import parse_path
from controlplane.documents.values import field_path
from controlplane.importing.fields import Fields

_JQ_STEP = re.compile(
    r"""\s*(?:\|\s*)?(?:
        \.?\[]\??\s*\|\s*select\(\s*\.(?P<key>\w+)\s*==\s*"(?P<value>[^]"\\]*)"\s*\)
        | \.?\[(?P<index>\d*)]
        | \.?\["(?P<bracketed>[^"\\]+)"] | \."(?P<quoted>[^"\\]+)" | \.(?P<plain>[A-Za-z_]\w*)
    )\??""",
    re.VERBOSE,
)
_NO_PATH = "is not carried over, since it is no path to a field; changes there will be healed"

# A path, and whether it stands for all items of a list where the original named one by position.
_Translation = tuple[str, bool]


def paths_of_pointers(rule: Fields, key: str) -> Iterator[str]:
    return _usable(rule, key, [_from_pointer(pointer) for pointer in rule.texts(key)])


def paths_of_jq(rule: Fields, key: str) -> Iterator[str]:
    return _usable(rule, key, [_from_jq(expression.strip()) for expression in rule.texts(key)])


def _usable(rule: Fields, key: str, translations: list[_Translation]) -> Iterator[str]:
    for number, (dotted, is_wider) in enumerate(translations, 1):
        path = dotted.removeprefix(".")
        try:
            parse_path(path)
        except ValueError:
            rule.note(key, f"item {number} {_NO_PATH}")
            continue
        if is_wider:
            rule.note(key, f"item {number} names a position, and {path} ignores every item; narrow it with [name=…]")
        yield path


def _step(name: str) -> str:
    # In brackets these would read as something else, so they get a step that no path has.
    return "[]" if re.search(r"[]=]|^\*$", name) else field_path(["_", name])[1:]


def _from_pointer(pointer: str) -> _Translation:
    names = [name.replace("~1", "/").replace("~0", "~") for name in pointer.split("/")[1:]]
    steps = ["[*]" if name.isdecimal() else _step(name) for name in names]
    return "".join(steps) if pointer.startswith("/") else "", "[*]" in steps


def _from_jq(expression: str) -> _Translation:
    path, is_wider, position = "", False, 0
    while match := _JQ_STEP.match(expression, position):
        if match["key"]:
            path += f"[{match['key']}={match['value']}]"
        elif match["index"] is not None:
            path, is_wider = f"{path}[*]", is_wider or bool(match["index"])
        else:
            path += _step(match["bracketed"] or match["quoted"] or match["plain"])
        position = match.end()
    return path if position == len(expression) else "", is_wider
