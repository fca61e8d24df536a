"""Building blocks for a kind's spec and status."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from controlplane.documents import names
from controlplane.documents.durations import seconds_in
from controlplane.documents.paths import parse_path
from controlplane.documents.selectors import Requirement, parse_selector
from controlplane.documents.values import Object

DnsLabel = Annotated[str, AfterValidator(names.dns_label)]
DnsSubdomain = Annotated[str, AfterValidator(names.dns_subdomain)]
LabelKey = Annotated[str, AfterValidator(names.label_key)]
LabelValue = Annotated[str, AfterValidator(names.label_value)]
Labels = dict[LabelKey, LabelValue]


def _checked_by(check: Callable[[str], object]) -> AfterValidator:
    def validate(text: str) -> str:
        check(text)
        return text

    return AfterValidator(validate)


Duration = Annotated[str, _checked_by(seconds_in)]
FieldPath = Annotated[str, _checked_by(parse_path)]


@cache
def _aliases_of(model: type[BaseModel]) -> set[str | None]:
    return {field.alias for field in model.model_fields.values()}


class Model(BaseModel):
    """snake_case in Python, camelCase in documents; unknown fields and wrong types are refused."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        strict=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _treat_null_as_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict) or None not in data.values():
            return data
        known = _aliases_of(cls)
        return {key: value for key, value in data.items() if value is not None or key not in known}

    @classmethod
    def from_document(cls, document: Any) -> Self:
        return cls.model_validate(document, by_alias=True, by_name=False)

    def to_document(self) -> Object:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class NoStatus(Model):
    """For a kind that reports nothing beyond the standard conditions."""


def _prune_limit(limit: Any) -> Any:
    if (type(limit) is int and limit >= 0) or (isinstance(limit, str) and re.fullmatch("(100|[0-9]{1,2})%", limit)):
        return limit
    raise ValueError("must be a number of objects, or a percentage such as 50%")


PruneLimit = Annotated[int | str, BeforeValidator(_prune_limit)]


class Counted(Model):
    """A status whose only part that depends on the children is this count, which the engine keeps."""

    healthy: int = 0


class SelectorRequirement(Model):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[LabelValue] | None = None

    @model_validator(mode="after")
    def _values_fit_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("In and NotIn need values; Exists and DoesNotExist take none")
        return self


class LabelSelector(Model):
    match_labels: Labels | None = Field(None, description="Labels that must all be present.")
    match_expressions: list[SelectorRequirement] | None = Field(None, description="Rules that must all hold.")

    def selects(self, live: Object) -> bool:
        return self.matcher()(live["metadata"].get("labels") or {})

    def matcher(self) -> Callable[[Mapping[str, str]], bool]:
        """For many sets of labels."""
        rules = parse_selector(self.as_query())
        return lambda labels: all(rule.matches(labels) for rule in rules)

    def as_query(self) -> str:
        """In the form that `Context.find` takes."""
        labels = [Requirement(key, "In", (value,)) for key, value in sorted((self.match_labels or {}).items())]
        rules = [Requirement(r.key, r.operator, tuple(r.values or ())) for r in self.match_expressions or []]
        return ",".join(map(str, labels + rules))
