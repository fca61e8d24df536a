"""Stores the results of many passes in one transaction, each under the fence of its lease."""

from collections.abc import Sequence
from itertools import chain
from uuid import UUID

import structlog
from django.db import InterfaceError, OperationalError

from controlplane import db
from controlplane.engine.inventory import items
from controlplane.engine.models import Event, InventoryItem, Run
from controlplane.engine.reconcile.results import BACKOFF, Outcome
from controlplane.engine.worker.completions import Completion
from controlplane.notifications import observations, outbox
from controlplane.queue import leases, marking
from controlplane.queue.leases import Lease
from controlplane.queue.marking import Trigger
from controlplane.store import relations, rows
from controlplane.store.models import Resource
from controlplane.store.revisions import ENGINE
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, changes

log = structlog.get_logger(__name__)

_FOLD = (
    "ON CONFLICT (resource_uid, digest) DO UPDATE SET count = engine_event.count + excluded.count, time = excluded.time"
)


def store(completions: Sequence[Completion]) -> None:
    """A result that cannot be stored must neither loop nor keep the others from being stored."""
    try:
        left = _store_together(completions) if completions else []
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        if len(completions) == 1:
            log.exception("cannot store the result of a pass", resource=str(completions[0].resource))
            fail(completions[0].lease)
            return
        left = list(completions)
    for completion in left:
        store([completion])


def fail(lease: Lease) -> None:
    leases.finish([lease.broken_ending(BACKOFF[Outcome.FAILED][1])])


def _store_together(completions: Sequence[Completion]) -> list[Completion]:
    """Returns those whose resource someone else has locked. Only a lone result waits, which rules out deadlock."""
    with changes(ENGINE, message="The one-shot request was carried out") as batch:
        wanted = [completion.resource.pk for completion in completions if completion.touches_resource]
        locking = f"uid = ANY(%(ids)s) FOR NO KEY UPDATE {'SKIP LOCKED' if len(completions) > 1 else ''}"
        latest = (
            {row.pk: row for row in db.fetch(Resource, locking, {"ids": wanted}, ("spec", "memory", "last_pass"))}
            if wanted
            else {}
        )
        busy = set(wanted) - latest.keys()
        ready = [completion for completion in completions if completion.resource.pk not in busy]
        notable = [
            latest[one.resource.pk] for one in ready if one.touches_resource and _merge(one, latest[one.resource.pk])
        ]
        followers = relations.followers(notable)
        held = leases.lock([completion.lease for completion in ready], followers)
        if len(held) < len(ready):
            log.warning("leases were lost, so those passes stored nothing", count=len(ready) - len(held))
        _write(batch, [completion for completion in ready if completion.resource.pk in held], latest)
        marking.mark_keys_due(_keys_in(followers, notable), Trigger.RESOURCE)
    # One that was saved during our transaction may have read the state from before it.
    marking.mark_due(relations.followers(notable) - followers, Trigger.RESOURCE)
    return [completion for completion in completions if completion.resource.pk in busy] if len(completions) > 1 else []


def _keys_in(followers: set[UUID], resources: Sequence[Resource]) -> dict[UUID, set[str]]:
    """An owner is concerned only under the key that rendered its child; whoever waits for one, as a whole."""
    owned = [resource for resource in resources if resource.owner_id]
    scopes = {uid: {""} for uid in (relations.waiting_for(resources) if owned else followers)}
    for one in owned:
        place = {
            field: getattr(one, field) for field in ("cluster_id", "group", "kind", "namespace", "name", "owner_id")
        }
        scope = InventoryItem.objects.filter(**place).values_list("scope", flat=True).first()
        scopes.setdefault(place["owner_id"], set()).add(scope or "")
    return scopes


def _as_others_see(resource: Resource) -> tuple[object, ...]:
    """An owner's status also says what its child waits for."""
    return resource.state, resource.is_ready, resource.owner_id and resource.condition("Ready").get("reason")


def _merge(completion: Completion, latest: Resource) -> bool:
    """Only status and our own finalizers, so whatever people wrote meanwhile survives. True if others must hear."""
    if completion.status is None:
        return bool(completion.one_shots)
    before, was = set(completion.resource.finalizers), _as_others_see(latest)
    latest.finalizers = sorted(
        (set(latest.finalizers) | (completion.finalizers - before)) - (before - completion.finalizers)
    )
    latest.status = completion.status
    latest.state = rows.state_of(latest)
    has_moved = was != _as_others_see(latest)
    return (
        has_moved
        or completion.result.outcome == Outcome.DELETED
        or completion.result.is_failure
        or (latest.owner_id is not None and completion.has_new_causes)
        or bool(completion.one_shots)
    )


def _changed(completion: Completion, latest: dict[UUID, Resource]) -> tuple[Resource, Sequence[str]]:
    """All fields for one update, since each writes the whole row anew."""
    resource = latest[completion.resource.pk]
    vars(resource).update(completion.private)
    return resource, [*(() if completion.status is None else ("status", "finalizers")), *completion.private]


def _write(batch: Changes, completions: Sequence[Completion], latest: dict[UUID, Resource]) -> None:
    rows.update_each([_changed(one, latest) for one in completions if one.status is not None or one.private])
    for completion in completions:
        # In the same transaction as the memory, so that a request is acted on exactly once.
        if done := [
            key
            for key, value in completion.one_shots.items()
            if latest[completion.resource.pk].annotations.get(key) == value
        ]:
            batch.annotate(Target.of(completion.resource), dict.fromkeys(done))
    batch.finish()
    marking.mark_keys_due(items.save([item for completion in completions for item in completion.items]), Trigger.CHILD)
    db.insert(Event, [event for completion in completions for event in completion.events], _FOLD)
    db.insert(Run, [completion.run for completion in completions if completion.run])
    outbox.add(chain.from_iterable(observations.of_result(one.resource, one.status, one.run) for one in completions))
    leases.finish([completion.ending for completion in completions])
    for completion in completions:
        if completion.result.outcome == Outcome.DELETED and not latest[completion.resource.pk].finalizers:
            rows.remove(completion.resource)
