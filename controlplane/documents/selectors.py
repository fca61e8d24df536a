"""Label selectors in their query-string form, such as `tier in (web,api),!legacy`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from controlplane.documents import names

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]

_WORD = r"[^\s,()=!]"
_TERM = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_WORD}++)
        | (?P<key>{_WORD}++)
          (?: \s*+(?P<sign>==|=|!=)\s*+(?P<value>{_WORD}*+)
            | \s++(?P<membership>in|notin)\s*+\((?P<values>[^()]*+)\) )?
    )\s*+(?:,(?!\s*$)|$)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Requirement:
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))

    def __str__(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


def parse_selector(text: str) -> list[Requirement]:
    """Raises ValueError, naming the part that is wrong."""
    requirements, position, text = [], 0, text.strip()
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None:
            raise ValueError(f"cannot read {text[position:][:60]!r}; write key=value, key in (a,b) or !key")
        requirement = _requirement(term)
        try:
            names.label_key(requirement.key)
            for value in requirement.values:
                names.label_value(value)
        except ValueError as error:
            raise ValueError(f"in {term[0][:60]!r}, a key or value {error}") from None
        requirements.append(requirement)
        position = term.end()
    return requirements


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], "NotIn" if term["sign"] == "!=" else "In", (term["value"],))
    if term["membership"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        return Requirement(term["key"], "In" if term["membership"] == "in" else "NotIn", values)
    return Requirement(term["key"], "Exists")
