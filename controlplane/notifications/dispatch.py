"""Empties the outbox: folds its observations, and makes a delivery of each message for each notifier that wants it."""

from collections.abc import Sequence
from datetime import UTC, datetime

from django.db import transaction

from controlplane import clock, db
from controlplane.accounts.access import Access
from controlplane.documents.values import timestamp
from controlplane.notifications.audience import Audience
from controlplane.notifications.folding import Told, by_outage
from controlplane.notifications.messages import Event, LastChange, Message, Subject
from controlplane.notifications.models import Delivery, Notifier, OutboxEntry, Thread
from controlplane.notifications.observations import Observation
from controlplane.store.delegation import AUTHORING
from controlplane.store.models import Resource

BATCH = 500
LOCK = "hashtext('notifications')"
_IS_DUE = """
    SELECT EXISTS (SELECT FROM notifications_outboxentry)
        OR EXISTS (SELECT FROM notifications_thread WHERE due_at <= %(now)s)
"""
# A render that follows an edit is the editor's change, and the engine only clears requests that it has carried out.
_LAST_CHANGES = """
    SELECT wanted.uid, wanted.generation, number, author, message, time, url
    FROM unnest(%(uids)s::uuid[], %(generations)s::bigint[]) AS wanted(uid, generation), LATERAL (
        SELECT number, author, message, time, packed_content #>> '{spec,source,git,url}' AS url FROM store_revision
        WHERE resource_uid = wanted.uid AND generation <= wanted.generation
            AND operation = ANY(%(operations)s) AND channel NOT IN ('source', 'engine')
        ORDER BY number DESC LIMIT 1) AS last
"""
_REPLACING = """
    ON CONFLICT (resource_uid, topic) DO UPDATE SET told = excluded.told, due_at = excluded.due_at, time = excluded.time
"""


def dispatch() -> None:
    while db.query(_IS_DUE, {"now": clock.now()})[0][0]:
        with transaction.atomic():
            # One at a time, since the order of a subject's observations matters.
            if not db.query(f"SELECT pg_try_advisory_xact_lock({LOCK})")[0][0]:
                return
            # The lock keeps a notifier from being removed under its new deliveries, and holds up no sender.
            # It comes before those on threads, as it does in a removal.
            notifiers = db.fetch(Notifier, "true ORDER BY id FOR KEY SHARE", {})
            _deliver_later(_fold(clock.now()), notifiers)


def _fold(now: datetime) -> list[Message]:
    entries = list(OutboxEntry.objects.order_by("pk")[:BATCH])
    due = Thread.objects.filter(due_at__lte=now).values("pk")[:BATCH]
    rows = Thread.objects.filter(resource_uid__in=[entry.resource_uid for entry in entries])
    threads = {
        (row.resource_uid, row.topic): Told.from_document(row.told) for row in rows | Thread.objects.filter(pk__in=due)
    }
    messages = []
    for entry in entries:
        observation = Observation.from_document(entry.observation)
        told = threads.setdefault((entry.resource_uid, observation.topic.value), Told.before(observation))
        messages += told.take(observation, now.timestamp())
    if len(entries) < BATCH:
        _drop_outdated(list(threads.values()))
        messages += (message for told in threads.values() for message in told.release(now.timestamp()))
    OutboxEntry.objects.filter(pk__in=[entry.pk for entry in entries]).delete()
    stored = [
        {"resource_uid": uid, "topic": topic, "told": told.to_document(), "time": now}
        | {"due_at": told.held_until and datetime.fromtimestamp(told.held_until, UTC)}
        for (uid, topic), told in threads.items()
    ]
    db.insert(Thread, stored, _REPLACING)
    return messages


def _drop_outdated(threads: Sequence[Told]) -> None:
    """A resource may have gone meanwhile. Or its failure was the first sign of an outage, which is one message."""
    due = [(told, told.held) for told in threads if told.held and told.held.subject.group]
    rows = Resource.objects.filter(pk__in=[held.subject.uid for _, held in due]).select_related("cluster")
    is_down = {str(row.pk): row.cluster.is_down for row in rows.only("cluster__health")}
    for told, held in due:
        if held.subject.uid not in is_down or (held.event == Event.FAILING and is_down[held.subject.uid]):
            told.held = told.held_until = None


def _deliver_later(messages: Sequence[Message], notifiers: Sequence[Notifier]) -> None:
    if not messages:
        return
    _name_authors(messages)
    owners = Resource.objects.filter(pk__in={one.subject.owner for one in messages if one.subject.owner})
    fields = ("group", "kind", "namespace", "name", "labels")
    owner_of = {
        str(uid): Subject(uid=str(uid), cluster=cluster, **dict(zip(fields, values, strict=True)))
        for uid, cluster, *values in owners.values_list("uid", "cluster__name", *fields)
    }
    deliveries = []
    for notifier, access in zip(notifiers, Access.as_they_are_now([one.authority for one in notifiers]), strict=True):
        audience = Audience(notifier, access)
        heard = filter(None, (audience.version_of(one, owner_of.get(one.subject.owner or "")) for one in messages))
        deliveries += [
            Delivery(notifier=notifier, message=one.to_document(), **one.subject.columns)
            for one in (heard if notifier.commit_status else by_outage(heard))
        ]
    Delivery.objects.bulk_create(deliveries, BATCH)


def _name_authors(messages: Sequence[Message]) -> None:
    wanted = {
        "uids": [message.subject.uid for message in messages],
        "generations": [message.generation for message in messages],
        "operations": [operation.value for operation in AUTHORING],
    }
    found = {(str(uid), generation): rest for uid, generation, *rest in db.query(_LAST_CHANGES, wanted)}
    for message in messages:
        if row := found.get((message.subject.uid, message.generation)):
            number, author, said, time, message.repository = row
            if message.has_revision:
                message.last_change = LastChange(revision=number, author=author, message=said, time=timestamp(time))
