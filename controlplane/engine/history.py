"""History and inventory as documents, for REST and the admin alike."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q

from controlplane.documents.values import Object, differences, timestamp
from controlplane.engine.journal import subject_of
from controlplane.engine.models import Event, InventoryItem, Run
from controlplane.engine.owned_resources import child_of
from controlplane.store.models import Record, Resource, Revision

MOST_DIFFERENCES = 200


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _subject(record: Record) -> Object:
    names = {field: getattr(record, field) for field in ("cluster", "group", "kind", "namespace", "name")}
    return names | {"uid": str(record.resource_uid)}


def revision_documents(revisions: Sequence[Revision]) -> list[Object]:
    """Each with what it changed from the revision before it."""
    contents = {(revision.resource_uid, revision.number): revision.content for revision in revisions}
    missing = {(uid, number - 1) for uid, number in contents if number > 1} - contents.keys()
    if missing:
        wanted = Q(*(Q(resource_uid=uid, number=number) for uid, number in missing), _connector=Q.OR)
        contents |= {(r.resource_uid, r.number): r.content for r in Revision.objects.filter(wanted)}
    return [
        {
            "resource": _subject(revision),
            "time": _time(revision.time),
            "revision": revision.number,
            "operation": revision.operation,
            "generation": revision.generation,
            "author": revision.author,
            "channel": revision.channel,
            "message": revision.message,
            "diff": _diff(contents.get((revision.resource_uid, revision.number - 1)), revision.content),
            "content": revision.content,
        }
        for revision in revisions
    ]


def _diff(before: Object | None, after: Object) -> list[Object]:
    return [] if before is None else list(differences(before, after))[:MOST_DIFFERENCES]


def run_documents(runs: Sequence[Run]) -> list[Object]:
    return [
        {
            "resource": _subject(run),
            "time": _time(run.time),
            "id": run.pk,
            "generation": run.generation,
            "triggers": run.triggers,
            "outcome": run.outcome,
            "message": run.message,
            "durationMs": run.duration_ms,
            "steps": run.steps,
            "actions": run.actions,
        }
        for run in runs
    ]


def event_documents(events: Sequence[Event]) -> list[Object]:
    return [
        {
            "resource": _subject(event),
            "time": _time(event.time),
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "count": event.count,
            "firstTimestamp": timestamp(event.first_time),
            "lastTimestamp": timestamp(event.time),
            "source": {"component": event.source},
        }
        for event in events
    ]


def child_documents(resource: Resource) -> list[Object]:
    """Its cluster objects, then the resources that it owns."""
    items = resource.inventory.select_related("cluster").defer("applied_fields").order_by("pk")
    owned = resource.owned.defer("spec", "memory").order_by("kind", "namespace", "name")
    return [*map(_object_document, items), *map(_owned_document, owned)]


def _object_document(item: InventoryItem) -> Object:
    child, cluster = item.as_child(), item.cluster
    return subject_of(item.ref) | {
        "uid": item.uid,
        "step": item.step,
        "health": "Unknown" if cluster.is_down else child.health,
        "message": cluster.health_message if cluster.is_down else child.message,
        "drift": item.drift,
    }


def _owned_document(resource: Resource) -> Object:
    child = child_of(resource)
    return subject_of(child.ref) | {
        "uid": str(resource.uid),
        "step": resource.claim["step"],
        "health": child.health,
        "message": child.message,
        "drift": None,
        "stored": True,
    }
