"""Label and field selectors: as queries for lists, and as tests for watches."""

from collections.abc import Mapping

from django.db.models import Q

from controlplane.documents.selectors import Requirement, parse_selector
from controlplane.store.errors import BadRequest
from controlplane.store.models import State

RESOURCE_FIELDS = {"metadata.name": "name", "metadata.namespace": "namespace", "status.state": "state"}


class Selection:
    def __init__(
        self, labels: str, fields: str = "", columns: Mapping[str, str] = RESOURCE_FIELDS, states: str = ""
    ) -> None:
        try:
            self._labels = parse_selector(labels)
        except ValueError as error:
            raise BadRequest(f"labelSelector: {error}") from None
        self._fields = [_field_rule(term, columns) for term in fields.split(",") if term]
        if states:
            self._fields.append(Requirement("state", "In", tuple(state.strip() for state in states.split(","))))
        # A slip must not read as "nothing is stalled".
        named = {value for rule in self._fields if rule.key == "state" for value in rule.values}
        if unknown := named.difference(State.values):
            raise BadRequest(f"{min(unknown)[:60]!r} is no state; they are {', '.join(State.values)}")

    def as_filter(self) -> Q:
        matches = Q()
        for rule in self._labels:
            options = [Q(labels__contains={rule.key: value}) for value in rule.values]
            match = Q(*options, _connector=Q.OR) if options else Q(labels__has_key=rule.key)
            matches &= match if rule.operator in ("In", "Exists") else ~match
        for rule in self._fields:
            matches &= Q((f"{rule.key}__in", rule.values), _negated=rule.operator == "NotIn")
        return matches

    def holds(self, labels: Mapping[str, str], columns: Mapping[str, str]) -> bool:
        return all(rule.matches(labels) for rule in self._labels) and all(
            rule.matches(columns) for rule in self._fields
        )


def _field_rule(term: str, columns: Mapping[str, str]) -> Requirement:
    field, equals, value = term.replace("==", "=", 1).partition("=")
    column = columns.get(field.removesuffix("!").strip())
    if not equals or column is None:
        raise BadRequest(f"fieldSelector: {term[:60]!r} must compare {' or '.join(columns)} with = or !=")
    return Requirement(column, "NotIn" if field.endswith("!") else "In", (value.strip(),))
