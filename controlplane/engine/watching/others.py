"""Follows all objects of a kind, and keeps digests of only those that some resource has read."""

from collections import defaultdict
from uuid import UUID

from django.db.models import F, JSONField, Q
from django.db.models.expressions import RawSQL

from controlplane import db
from controlplane.clusters.following import Name
from controlplane.documents.selectors import parse_selector
from controlplane.documents.values import Object, dig
from controlplane.engine.inventory.observed import ObservedMetadata, changed_for, observe_metadata
from controlplane.engine.models import WatchedReference
from controlplane.engine.watching.recorder import Recorder
from controlplane.kinds.predicates import annotations_changed, labels_changed
from controlplane.kinds.registry import installed
from controlplane.queue import marking
from controlplane.queue.marking import Trigger

# For an object that stands where a child should be: what could change whose it is.
_OWNERSHIP = labels_changed | annotations_changed
_PART = """
    CASE WHEN observed IS NOT NULL THEN
        (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(observed) WHERE key = ANY(%s)) END
"""
_UPDATE = """
    UPDATE engine_watchedreference
    SET observed = (observed - %(keys)s::text[]) || %(present)s::jsonb, observations = observations + 1
    WHERE id = %(id)s
"""


class ReferenceRecorder(Recorder):
    takes_metadata = True

    def _expected(self) -> set[Name]:
        references = WatchedReference.objects.filter(**self._kind)
        keys = {key for seen in references.values_list("observed", flat=True) for key in seen or {}}
        # A read that is under way may have seen an object that this list no longer has.
        unseeded = set(references.filter(observed__isnull=True).values_list("namespace", "name"))
        return {(namespace, name) for namespace, _, name in (key.partition("/") for key in keys)} | unseeded

    def _record(self, objects: dict[Name, Object | None]) -> None:
        namespaces, names = ({"", *(name[part] for name in objects)} for part in (0, 1))
        keys = list(map("/".join, objects))
        # Of what a reference has observed, which may be a long list, only these objects' part leaves the database.
        references = WatchedReference.objects.filter(Q(**self._kind), namespace__in=namespaces, name__in=names)
        references = references.defer("observed").annotate(
            part=RawSQL(_PART, [keys], JSONField()), owner_group=F("resource__group"), owner_kind=F("resource__kind")
        )
        # First without a lock: most events of a busy kind concern nobody.
        concerned = {one.pk: one.resource_id for one in references if _changes(one, one.part, objects)}
        if not concerned:
            return
        with self._locking(set(concerned.values())):
            due = defaultdict[UUID, set[str]](set)
            for reference in references.filter(pk__in=concerned).select_for_update(of=["self"]):
                provider = installed().get(reference.owner_group, reference.owner_kind)
                watched = provider.watched(reference.type) if provider else None
                changes = _changes(reference, reference.part, objects)
                for name, (before, after) in changes.items():
                    if reference.part is None or changed_for(watched.when if watched else _OWNERSHIP, before, after):
                        due[reference.resource_id].add(watched.key(*name) if watched and watched.key else "")
                latest = {"/".join(name): after for name, (_, after) in changes.items()}
                present = {key: after for key, after in latest.items() if after}
                db.query(_UPDATE, {"id": reference.pk, "keys": list(latest), "present": db.as_json(present)})
            marking.mark_keys_due(due, Trigger.WATCHED)


def _changes(
    reference: WatchedReference, known: Object | None, objects: dict[Name, Object | None]
) -> dict[Name, tuple[ObservedMetadata | None, ObservedMetadata | None]]:
    """Each object before and after. While nothing is known, any event counts."""
    requirements, changes = parse_selector(reference.selector), {}
    for (namespace, name), live in objects.items():
        if reference.namespace in ("", namespace) and reference.name in ("", name):
            is_selected = live and all(rule.matches(live["metadata"].get("labels", {})) for rule in requirements)
            before, after = dig(known, f"{namespace}/{name}"), observe_metadata(live) if live and is_selected else None
            if known is None or before != after:
                changes[namespace, name] = before, after
    return changes
