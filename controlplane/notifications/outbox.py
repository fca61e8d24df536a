"""Adds to the outbox, in the transaction of the cause. Nothing here waits for a receiver."""

from collections.abc import Iterable

from controlplane import db
from controlplane.notifications.models import OutboxEntry
from controlplane.notifications.observations import Observation


def add(observations: Iterable[Observation]) -> None:
    """While there is no notifier, no more than the first is even made."""
    rest = iter(observations)
    if (first := next(rest, None)) and db.query("SELECT 1 FROM notifications_notifier ORDER BY id LIMIT 1"):
        rows = [{"resource_uid": one.message.subject.uid, "observation": one.to_document()} for one in (first, *rest)]
        db.insert(OutboxEntry, rows)
