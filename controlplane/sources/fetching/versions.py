"""Versions and ranges by Helm's rules, which are those of Masterminds/semver."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.wording import shown

_LABELS = r"[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*+"
_SUFFIX = rf"(?:-({_LABELS}))?(?:\+{_LABELS})?"
_VERSION = re.compile(rf"v?([0-9]{{1,20}})(?:\.([0-9]{{1,20}}))?(?:\.([0-9]{{1,20}}))?{_SUFFIX}")
_PART = r"([0-9]{1,20}|[xX*])"
_TERM = re.compile(
    rf"(!=|>=|=>|<=|=<|~>|[=><~^]|)\s*+v?{_PART}(?:\.{_PART})?(?:\.{_PART})?{_SUFFIX}(?:\s*+,\s*+|\s++|$)"
)
_SPAN = re.compile(r"(?<![^\s,|])([^\s,|]++)\s++-\s++")
_SYNONYMS = {"=>": ">=", "=<": "<=", "~>": "~", "": "="}
_LONGEST = 2000

# The numbers, whether it is a release, and the labels of a prerelease.
_Order = tuple[tuple[int, ...], bool, tuple[tuple[bool, int, str], ...]]


def _order(numbers: Iterable[int], prerelease: str | None) -> _Order:
    labels = prerelease.split(".") if prerelease else []
    ranks = tuple((False, int(label), "") if label.isdigit() else (True, 0, label) for label in labels)
    return tuple(numbers), not prerelease, ranks


def _parsed(version: str) -> _Order | None:
    match = _VERSION.fullmatch(version) if len(version) <= _LONGEST else None
    return _order((int(part or 0) for part in match.groups()[:3]), match[4]) if match else None


@dataclass(frozen=True)
class _Term:
    operator: str
    bound: _Order
    # How many of the three numbers it states.
    stated: int

    def admits(self, version: _Order) -> bool:
        numbers, bound = version[0], self.bound[0]
        # As Helm has it, > and <= and != read a lone * as 0.
        width = self.stated or (1 if self.operator in ("<=", "^") else 3)
        match self.operator:
            case "=" if self.stated == 3:
                return version == self.bound
            case "=" | "~":
                kept = 0 if self.stated == 3 and not any(bound) else min(self.stated, 2)
                return version >= self.bound and numbers[:kept] == bound[:kept]
            case "^":
                kept = next((place + 1 for place, number in enumerate(bound) if number), self.stated or 3)
                return version >= self.bound and numbers[:kept] == bound[:kept]
            case "!=":
                differs = numbers[:width] != bound[:width]
                return differs or (self.stated != 1 and version[1:] != self.bound[1:])
            case ">":
                return version > self.bound if width == 3 else numbers[:width] > bound[:width]
            case "<=":
                width = 2 if not self.stated else width
                return version <= self.bound if width == 3 else numbers[:width] <= bound[:width]
            case ">=":
                return version >= self.bound
            case _:
                return version < self.bound


@lru_cache(maxsize=256)
def _alternatives(constraint: str) -> list[list[_Term]] | None:
    if len(constraint) > _LONGEST:
        return None
    alternatives = []
    for text in _SPAN.sub(r">=\1 <=", constraint.strip() or "*").split("||"):
        terms, rest = [], text.strip()
        while match := _TERM.match(rest):
            parts = [*match.groups("x")[1:4], "x"]
            stated = next(place for place, part in enumerate(parts) if not part.isdigit())
            bound = _order([*map(int, parts[:stated]), 0, 0, 0][:3], match[5])
            terms.append(_Term(_SYNONYMS.get(match[1], match[1]), bound, stated))
            rest = rest[match.end() :]
        if rest or not terms or text.rstrip().endswith(","):
            return None
        alternatives.append(terms)
    return alternatives


def is_range(constraint: str) -> bool:
    """One version is a range too."""
    return _alternatives(constraint) is not None


def is_whole(version: str) -> bool:
    match = _VERSION.fullmatch(version)
    return bool(match and match[3])


def satisfies(version: str, constraint: str) -> bool:
    """A prerelease satisfies only a range that names one, as >=1.0.0-0 does. An empty range is *."""
    alternatives = _alternatives(constraint)
    if alternatives is None:
        raise SourceError(Reason.NOT_FOUND, f"{shown(constraint)} is neither a version nor a range such as 1.2.x.")
    order = _parsed(version)
    return order is not None and any(
        (order[1] or not all(term.bound[1] for term in terms)) and all(term.admits(order) for term in terms)
        for terms in alternatives
    )


def newest(versions: Iterable[str], constraint: str) -> str | None:
    """The one written just like the constraint, or else the highest that satisfies it."""
    versions = list(versions)
    if constraint in versions:
        return constraint
    fitting = (version for version in versions if satisfies(version, constraint))
    # The text settles a tie between builds, so that the answer does not depend on the list's order.
    return max(fitting, key=lambda version: (_parsed(version), version), default=None)


def chosen(versions: Iterable[str], constraint: str, name: str) -> str:
    versions = list(versions)
    if version := newest(versions, constraint):
        return version
    latest = newest(versions, "*") or newest(versions, ">=0.0.0-0")
    hint = f" Its newest is {shown(latest)}." if latest else ""
    raise SourceError(Reason.NOT_FOUND, f"The chart {shown(name)} has no version {shown(constraint or '*')}.{hint}")
