"""History and inventory as documents, for REST and the admin alike."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db.models import Q

from controlplane.documents.values import Object, timestamp
from controlplane.engine.inventory.observed import Observed, observe_resource
from controlplane.engine.models import Event, InventoryItem, Run
from controlplane.engine.reconcile.change_sets import subject_of
from controlplane.engine.reconcile.diagnosis import has_pods
from controlplane.engine.reconcile.waits import Diagnoses, WaitRecord
from controlplane.store import paging
from controlplane.store.annotations import parse_time
from controlplane.store.models import Record, Resource, Revision
from controlplane.store.origins import Origin

Entry = Revision | Run | Event
# Where an entry stands in the timeline: its time, its kind of entry and its id.
Position = tuple[datetime, str, int]
SOURCES: dict[str, Any] = {"revision": Revision, "run": Run, "event": Event}


def position_of(entry: Entry) -> Position:
    return entry.time, type(entry).__name__.lower(), entry.pk


def timeline(
    about: Mapping[str, Q], limit: int, token: str = "", with_content: bool = False
) -> tuple[list[Entry], str]:
    """A page of the newest entries of the named kinds, and the token for older ones if there are any."""
    older_than = paging.key_in(token, parse_time, str, int)
    found: list[Entry] = []
    cut_at: list[Position] = []
    for name, matches in about.items():
        rows = SOURCES[name].objects.filter(matches).order_by("-time", "-id")
        if older_than:
            time, other, key = older_than
            tied = Q(pk__lt=key) if name == other else Q() if name < other else Q(pk__in=[])
            rows = rows.filter(Q(time__lt=time) | (Q(time=time) & tied), time__lte=time)
        without = ["content"] if name == "revision" and not with_content else []
        newest, has_more = paging.first(rows, limit, without, paging.PAGE_BYTES // len(about))
        found += newest
        cut_at += [position_of(newest[-1])] if has_more else []
    # Beyond where one kind was cut off, the others would skip entries of that kind.
    whole = [entry for entry in found if all(position_of(entry) >= position for position in cut_at)]
    page = sorted(whole, key=position_of, reverse=True)[:limit]
    return page, paging.token_for(position_of(page[-1])) if cut_at or len(found) > limit else ""


def entry_document(entry: Entry) -> Object:
    head = {"entry": position_of(entry)[1], "resource": _subject(entry), "time": _time(entry.time)}
    if isinstance(entry, Revision):
        return head | _revision_fields(entry)
    return head | (_run_fields(entry) if isinstance(entry, Run) else _event_fields(entry))


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _subject(record: Record) -> Object:
    names = {field: getattr(record, field) for field in ("cluster", "group", "kind", "namespace", "name")}
    return names | {"uid": str(record.resource_uid)}


def _revision_fields(revision: Revision) -> Object:
    fields = ("operation", "generation", "author", "channel", "message", "diff", "content")
    erased = {"erased": {"by": revision.erased_by, "time": _time(revision.erased_at)}} if revision.erased_at else {}
    token = {"token": revision.token} if revision.token else {}
    details = {"details": revision.details} if revision.details else {}
    source = {"source": origin.shown.to_document()} if (origin := Origin.of(revision)) and origin.is_current else {}
    return (
        {"revision": revision.number}
        | {field: getattr(revision, field) for field in fields}
        | token
        | source
        | details
        | erased
    )


def _run_fields(run: Run) -> Object:
    fields = ("id", "generation", "triggers", "outcome", "message", "steps", "actions")
    return {field: getattr(run, field) for field in fields} | {"logId": run.log_id, "durationMs": run.duration_ms}


def _event_fields(event: Event) -> Object:
    return {field: getattr(event, field) for field in ("type", "reason", "message", "count")} | {
        "firstTimestamp": timestamp(event.first_time),
        "lastTimestamp": timestamp(event.time),
        "source": {"component": event.source},
    }


def child_documents(resource: Resource) -> list[Object]:
    """Its cluster objects, then the resources that it owns."""
    items = list(resource.inventory.select_related("cluster").defer("applied_fields").order_by("is_stored", "pk"))
    owned = resource.owned.defer("spec", "memory") if items and items[-1].is_stored else []
    states = {str(row.uid): observe_resource(row) for row in owned}
    diagnoses = WaitRecord.of(resource).diagnoses
    return [_child_document(item, states.get(item.uid), diagnoses) for item in items]


def _child_document(item: InventoryItem, stored: Observed | None, diagnoses: Diagnoses) -> Object:
    child, cluster = item.as_child(), item.cluster
    if has_pods(item):
        child = diagnoses.explained(item, child)
    if stored:
        state = {"health": stored["health"], "message": stored["message"]}
    elif cluster.is_down and not item.is_stored:
        state = {"health": "Unknown", "message": cluster.health_message}
    else:
        state = {"health": child.health, "message": child.message}
    document = subject_of(item.ref) | {"uid": item.uid, "step": item.step, **state, "drift": item.drift}
    return document | ({"stored": True} if item.is_stored else {})
