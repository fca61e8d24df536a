"""Adds to the outbox, in the transaction of the cause. Nothing here waits for a receiver."""

from collections.abc import Iterable

from controlplane import db
from controlplane.notifications.models import OutboxEntry
from controlplane.notifications.observations import Observation

_IF_ANYONE_LISTENS = "WHERE EXISTS (SELECT FROM notifications_notifier)"


def add(observations: Iterable[Observation]) -> None:
    rows = [{"resource_uid": one.message.subject.uid, "observation": one.to_document()} for one in observations]
    db.insert(OutboxEntry, rows, _IF_ANYONE_LISTENS)
