"""Forgets notifications."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from controlplane.db import query
from controlplane.notifications.dispatch import LOCK
from controlplane.notifications.models import Delivery, DeliveryState, OutboxEntry, Thread


def forget_before(limit: Any, most: int) -> None:
    old = Delivery.objects.filter(time__lt=limit).exclude(state=DeliveryState.PENDING)
    Delivery.objects.filter(pk__in=old.values("pk")[:most]).delete()
    Thread.objects.filter(time__lt=limit, due_at=None).delete()


def erase(uids: Collection[UUID]) -> None:
    """They may quote what is being erased. The lock waits for a dispatch that has read them already."""
    query(f"SELECT pg_advisory_xact_lock({LOCK})")
    for model in (OutboxEntry, Thread, Delivery):
        model.objects.filter(resource_uid__in=uids).delete()
