"""Label and field selectors as queries."""

from django.db.models import Q

from controlplane.documents.selectors import parse_selector
from controlplane.store.errors import BadRequest

_COLUMNS = {"metadata.name": "name", "metadata.namespace": "namespace"}


def by_labels(selector: str) -> Q:
    try:
        requirements = parse_selector(selector)
    except ValueError as error:
        raise BadRequest(f"labelSelector: {error}") from None
    matches = Q()
    for requirement in requirements:
        options = [Q(labels__contains={requirement.key: value}) for value in requirement.values]
        match = Q(*options, _connector=Q.OR) if options else Q(labels__has_key=requirement.key)
        matches &= match if requirement.operator in ("In", "Exists") else ~match
    return matches


def by_fields(selector: str) -> Q:
    matches = Q()
    for term in filter(None, selector.split(",")):
        field, equals, value = term.replace("==", "=", 1).partition("=")
        column = _COLUMNS.get(field.removesuffix("!").strip())
        if not equals or column is None:
            raise BadRequest(f"fieldSelector: {term[:60]!r} must compare {' or '.join(_COLUMNS)} with = or !=")
        matches &= Q((column, value.strip()), _negated=field.endswith("!"))
    return matches
