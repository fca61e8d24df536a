"""Sorts values that each belong to a cluster into groups, in which they differ only by what placeholders stand for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix
from typing import Any

from controlplane.documents.redaction import MASK
from controlplane.store.vault import REFERENCE

# By placeholder, such as `cluster.name`, what it stands for in one cluster.
Facts = Mapping[str, str]
# Text and placeholders in turn, starting and ending with text.
_Pattern = list[str]


def grouped(values: Mapping[str, Any], facts: Mapping[str, Facts]) -> list[tuple[list[str], Any]]:
    """Each group's clusters, and the value that gives each one's own once its placeholders are filled."""
    by_shape: dict[Any, list[_Group]] = defaultdict(list)
    groups = []
    for cluster, value in values.items():
        leaves: list[Any] = []
        shape = _take_apart(value, leaves)
        if not any(group.admit(cluster, leaves) for group in by_shape[shape]):
            groups.append(_Group(shape, cluster, leaves, facts))
            by_shape[shape].append(groups[-1])
    return [(list(group.leaves), group.value()) for group in groups]


class _Group:
    def __init__(self, shape: Any, cluster: str, leaves: list[Any], facts: Mapping[str, Facts]) -> None:
        self.leaves = {cluster: leaves}
        self._shape = shape
        self._first = leaves
        self._facts = facts
        # By position, for the leaves that differ.
        self._patterns: dict[int, _Pattern] = {}

    def admit(self, cluster: str, leaves: list[Any]) -> bool:
        found = {}
        for index, leaf in enumerate(leaves):
            known = self._patterns.get(index)
            if _filled(known, self._facts[cluster]) == str(leaf) if known else leaf == self._first[index]:
                continue
            texts = [str(one[index]) for one in (leaves, *self.leaves.values())]
            pattern = _pattern_of(texts, [self._facts[name] for name in (cluster, *self.leaves)])
            if len(pattern) < 2:
                return False
            found[index] = pattern
        self._patterns |= found
        self.leaves[cluster] = leaves
        return True

    def value(self) -> Any:
        leaves = list(self._first)
        for index, pattern in self._patterns.items():
            leaves[index] = _filled(pattern, {name: f"${{{name}}}" for name in pattern[1::2]})
        return _put_together(self._shape, iter(leaves))


def _filled(pattern: _Pattern, facts: Facts) -> str | None:
    if not all(name in facts for name in pattern[1::2]):
        return None
    return "".join(facts[part] if index % 2 else part for index, part in enumerate(pattern))


def _pattern_of(texts: list[str], facts: Sequence[Facts]) -> _Pattern:
    """Empty if they have none in common. A placeholder comes in only where they differ, so `app:1` keeps its 1."""
    choices = {name: [one[name] for one in facts] for name in facts[0] if all(name in one for one in facts)}
    choices = {name: values for name, values in choices.items() if len(set(values)) > 1}
    longest_first = sorted(choices.items(), key=lambda choice: -sum(map(len, choice[1])))
    pattern: _Pattern = []
    while len(set(texts)) > 1:
        same = len(commonprefix(texts))  # noqa: RUF071
        fitting = (
            (start, name, values)
            for name, values in longest_first
            for start in range(same, max(same - max(map(len, values)), 0) - 1, -1)
            if all(text.startswith(value, start) for text, value in zip(texts, values, strict=True))
        )
        if (fit := next(fitting, None)) is None:
            return []
        start, name, values = fit
        pattern += [texts[0][:start], name]
        texts = [text[start + len(value) :] for text, value in zip(texts, values, strict=True)]
    return [*pattern, texts[0]]


def _take_apart(value: Any, leaves: list[Any]) -> Any:
    """Returns its shape. Keys are leaves too."""
    if isinstance(value, dict):
        return dict, *(_take_apart(part, leaves) for pair in value.items() for part in pair)
    if isinstance(value, list):
        return list, *(_take_apart(item, leaves) for item in value)
    # A reference differs from cluster to cluster, also for the same value.
    leaves.append(REFERENCE.sub(MASK, value) if isinstance(value, str) else value)
    return type(value)


def _put_together(shape: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(shape, tuple):
        return next(leaves)
    parts = [_put_together(part, leaves) for part in shape[1:]]
    return parts if shape[0] is list else dict(zip(parts[::2], parts[1::2], strict=True))
