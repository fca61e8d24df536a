"""Does this change deserve a pass? Predicates combine with `&`, `|` and `~`.

They are asked about updates only: a creation or a deletion always brings a pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict


class Facts(TypedDict):
    """One side of a change. Label and annotation values can be compared but not read, as they may be digests."""

    generation: int
    labels: dict[str, str]
    annotations: dict[str, str]


@dataclass(frozen=True)
class Predicate:
    holds: Callable[[Facts, Facts], bool]

    def __and__(self, other: "Predicate") -> "Predicate":
        return Predicate(lambda old, new: self.holds(old, new) and other.holds(old, new))

    def __or__(self, other: "Predicate") -> "Predicate":
        return Predicate(lambda old, new: self.holds(old, new) or other.holds(old, new))

    def __invert__(self) -> "Predicate":
        return Predicate(lambda old, new: not self.holds(old, new))


any_change = Predicate(lambda old, new: True)
generation_changed = Predicate(lambda old, new: old["generation"] != new["generation"])
labels_changed = Predicate(lambda old, new: old["labels"] != new["labels"])
annotations_changed = Predicate(lambda old, new: old["annotations"] != new["annotations"])


def annotation_added(key: str) -> Predicate:
    return Predicate(lambda old, new: key not in old["annotations"] and key in new["annotations"])


def annotation_removed(key: str) -> Predicate:
    return Predicate(lambda old, new: key in old["annotations"] and key not in new["annotations"])
