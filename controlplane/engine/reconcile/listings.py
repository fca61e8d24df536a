"""For a plan, which reads every child and writes none: one list stands in for the reads of many."""

from collections import Counter
from contextlib import suppress
from functools import cached_property

from controlplane.apply.labels import OWNER_LABEL
from controlplane.clusters import overlap
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError, UnknownKind
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object
from controlplane.engine.reconcile.subjects import Subject

# The server goes through all of a namespace's objects for a list, and so many reads overlap anyway.
FEWEST = 16


class Listings:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._listed: dict[tuple[str, ObjectType, str], dict[str, Object]] = {}

    @cached_property
    def _counts(self) -> Counter[tuple[str, ...]]:
        return Counter(item.key[:-1] for item in self._subject.inventory.items() if item.uid)

    def take(self, client: ClusterClient, ref: ObjectRef) -> Object | None:
        """None says nothing: the object may have lost our label, or we the right to list."""
        if self._counts[ref.key[:-1]] < FEWEST:
            return None
        if (place := (ref.cluster, ref.type, ref.namespace)) not in self._listed:
            self._listed[place] = {}
            with suppress(ApiError, UnknownKind), overlap.alone():
                pages = client.pages(ref.type, ref.namespace, f"{OWNER_LABEL}={self._subject.resource.uid}")
                self._listed[place] = {one["metadata"]["name"]: one for page in pages for one in page["items"]}
        return self._listed[place].pop(ref.name, None)
