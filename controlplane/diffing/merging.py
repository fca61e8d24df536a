"""A three-way merge of JSON values."""

from typing import Any

from controlplane.documents.values import Object, canonical, identity_of

_ABSENT: Any = object()
# A manifest leaves these out when they are empty.
_OMITTED_IF_EMPTY = ("labels", "annotations")


def merged(base: Object, mine: Object, theirs: Object) -> tuple[Object, Object]:
    """Both sides' changes to `base`, twice: with my side of each conflict, and with theirs."""
    return _merge(base, mine, theirs, True), _merge(base, mine, theirs, False)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (one is not _ABSENT and other is not _ABSENT and canonical(one) == canonical(other))


def _merge(base: Any, mine: Any, theirs: Any, mine_wins: bool, key: str = "") -> Any:
    if _is_same(base, mine):
        return theirs
    if _is_same(base, theirs) or _is_same(mine, theirs):
        return mine
    sides: list[Any] = [{} if base is _ABSENT else base, mine, theirs]
    if key in _OMITTED_IF_EMPTY:
        sides = [{} if side is _ABSENT else side for side in sides]
    if all(isinstance(side, dict) for side in sides):
        return _merge_members(sides, mine_wins)
    named = [_by_identity([] if base is _ABSENT else base), _by_identity(mine), _by_identity(theirs)]
    if None not in named:
        return _merge_items([side or {} for side in named], mine_wins)
    return mine if mine_wins else theirs


def _merge_members(sides: list[Object], mine_wins: bool) -> Object:
    base, mine, theirs = sides
    values = {
        key: _merge(base.get(key, _ABSENT), mine.get(key, _ABSENT), theirs.get(key, _ABSENT), mine_wins, key)
        for key in mine | theirs
    }
    return {key: value for key, value in values.items() if value is not _ABSENT}


def _by_identity(items: Any) -> Object | None:
    if not isinstance(items, list):
        return None
    named = {name: item for item in items if (name := identity_of(item))}
    return named if len(named) == len(items) else None


def _merge_items(sides: list[Object], mine_wins: bool) -> list[Any]:
    """In the order of whoever reordered them. The other's new items follow the item that they followed."""
    base, mine, theirs = sides
    i_reordered, they_reordered = (
        [name for name in side if name in base] != [name for name in base if name in side] for side in (mine, theirs)
    )
    leader, other = (mine, theirs) if i_reordered and (mine_wins or not they_reordered) else (theirs, mine)
    runs: dict[str, list[str]] = {"": []} | {name: [name] for name in leader}
    last = ""
    for name in other:
        if name in leader:
            last = name
        else:
            runs[last].append(name)
    items = _merge_members(sides, mine_wins)
    return [items[name] for run in runs.values() for name in run if name in items]
