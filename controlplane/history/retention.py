"""Forgets old runs and events. Revisions stay, though a superuser may erase their content."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef
from django.db.models.functions import Now

from controlplane.engine.models import Event, Heartbeat, Run
from controlplane.notifications import retention as notifications
from controlplane.store import feed, rendered_secrets
from controlplane.store.models import Resource

# Per minute and table, so that a first purge holds no long transaction.
MOST_ROWS = 50_000


def forget_old() -> None:
    limit = Now() - timedelta(days=settings.RETENTION_DAYS)
    # A resource's last run stays, because it explains its present state.
    newer = Run.objects.filter(resource_uid=OuterRef("resource_uid"), time__gt=OuterRef("time"))
    is_spare = Exists(newer) | ~Exists(Resource.objects.filter(pk=OuterRef("resource_uid")))
    Run.objects.filter(pk__in=Run.objects.filter(is_spare, time__lt=limit).values("pk")[:MOST_ROWS]).delete()
    Event.objects.filter(pk__in=Event.objects.filter(time__lt=limit).values("pk")[:MOST_ROWS]).delete()
    Heartbeat.objects.filter(time__lt=limit).delete()
    notifications.forget_before(limit, MOST_ROWS)
    feed.forget_old()
    rendered_secrets.forget_orphans()
