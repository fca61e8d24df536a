"""A resource's earlier specs, for what only they can tell: whether its objects changed, and what was last applied."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Any

from django.db.models import Min
from django.utils.functional import cached_property
from pydantic import ValidationError

from controlplane.documents.redaction import Redactor
from controlplane.kinds.schema import Model
from controlplane.kinds.signals import Stall
from controlplane.store.admission import parent_of
from controlplane.store.models import Operation, Resource, Revision

MOST_GENERATIONS = 100


class Generations:
    def __init__(self, resource: Resource, redactor: Redactor) -> None:
        self._resource = resource
        self._redactor = redactor

    @cached_property
    def rollbacks(self) -> frozenset[int]:
        """Those that a rollback made. One that changes only labels makes none."""
        revisions = Revision.objects.filter(resource_uid=self._resource.pk)
        if not (numbers := dict(revisions.filter(operation=Operation.ROLLBACK).values_list("number", "generation"))):
            return frozenset()
        firsts = revisions.filter(generation__in=numbers.values()).values("generation").annotate(first=Min("number"))
        return frozenset(row["generation"] for row in firsts if row["first"] in numbers)

    def earlier(self) -> Iterator[int]:
        """The newest first."""
        generation = self._resource.generation
        return iter(range(generation - 1, max(0, generation - 1 - MOST_GENERATIONS), -1))

    def spec_of(self, generation: int) -> Model | None:
        """With its sealed values in the clear. None if it was erased, or no longer fits its kind."""
        then: Any = copy(self._resource)
        revisions = Revision.objects.filter(resource_uid=then.pk, generation=generation, erased_at=None)
        for content in revisions.order_by("number").values_list("content", flat=True)[:1]:
            then.spec, then.annotations = content["spec"], {}
            with suppress(ValidationError, Stall):
                spec: Model = parent_of(then, then.provider, self._redactor).spec
                return spec
        return None
