"""Notices resources whose plug-in has gone or come back, so that their status says so without a resync."""

from django.db.models import Q

from controlplane.engine.passes import PROVIDER_MISSING
from controlplane.kinds.registry import installed
from controlplane.store import queue
from controlplane.store.models import Resource


def mark_affected() -> None:
    served = Q(kind__in=[provider.parent.name for provider in installed().all()])
    says_missing = Q(status__conditions__contains=[{"reason": PROVIDER_MISSING}])
    affected = Resource.objects.filter(served & says_missing | ~served & ~says_missing)
    queue.mark_due(list(affected.values_list("pk", flat=True)), queue.Trigger.PROVIDER)
