"""Operations on JSON values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

import orjson

Object = dict[str, Any]
T = TypeVar("T")

# jsonb and text columns refuse these.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def canonical(value: Any) -> bytes:
    """Equal for equal values, whatever their key order. Unlike `==`, it tells `true` from `1`."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def is_same(one: Any, other: Any) -> bool:
    """Of JSON values. Those that differ are mostly told apart without serialising them."""
    return one is other or (one == other and canonical(one) == canonical(other))


def is_storable(text: str) -> bool:
    return "\0" not in text if text.isascii() else not UNSTORABLE.search(text)


def clone(value: T) -> T:
    copy: T = orjson.loads(orjson.dumps(value))
    return copy


def storable(value: Any) -> Any:
    """A copy of outside text or JSON that Postgres accepts."""
    if isinstance(value, str):
        return UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", value)
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item) for item in value]
    return value


def storable_clone(value: T) -> T:
    """Far quicker than `storable` for a large value that needs no change. orjson refuses a lone surrogate."""
    with suppress(TypeError):
        if rb"\u0000" not in (text := orjson.dumps(value)):
            return cast(T, orjson.loads(text))
    return cast(T, clone(storable(value)))


def dig(value: Any, *keys: str) -> Any:
    """The value under the keys, or None where the way ends early."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def field_path(parts: Sequence[str | int]) -> str:
    """A path as Kubernetes prints it: `spec.ports[0].name`, `metadata.labels[example.com/team]`."""
    pieces = (f".{part}" if isinstance(part, str) and re.fullmatch(r"[\w-]+", part) else f"[{part}]" for part in parts)
    return "".join(pieces).removeprefix(".")


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386. Neither argument is changed."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def differences(old: Any, new: Any, path: tuple[str | int, ...] = ()) -> Iterator[Object]:
    """Each field that differs, with its value before and after."""
    if is_same(old, new):
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None) and (old or new):
        old, new = old or {}, new or {}
        for key in sorted(old.keys() | new.keys()):
            yield from differences(old.get(key), new.get(key), (*path, key))
    elif (by_name := _by_identity(old, new)) is not None:
        for name in by_name[0] | by_name[1]:
            before, after = by_name[0].get(name), by_name[1].get(name)
            if before and after:
                yield from differences(before, after, (*path, name))
            else:
                yield {"field": field_path((*path, name)), "from": before, "to": after}
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from differences(before, after, (*path, index))
    else:
        yield {"field": field_path(path), "from": old, "to": new}


def identity_of(item: Any) -> str | None:
    if isinstance(name := dig(item, "metadata", "name"), str):
        return "/".join(str(part) for part in (item.get("kind"), dig(item, "metadata", "namespace"), name) if part)
    return f"name={item['name']}" if isinstance(dig(item, "name"), str) else None


def _by_identity(old: Any, new: Any) -> tuple[Object, Object] | None:
    """Two lists of named items by name, so that one added item does not make all later ones differ."""
    if not (isinstance(old, list) and isinstance(new, list)):
        return None
    before, after = ({name: item for item in side if (name := identity_of(item))} for side in (old, new))
    is_reordering = is_same(before, after)
    return (before, after) if (len(before), len(after)) == (len(old), len(new)) and not is_reordering else None


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
