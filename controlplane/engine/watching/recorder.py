"""Writes what one watch sees into the inventory, and marks the owners due."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import DatabaseError, transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from controlplane.clusters.client import PAGE_SIZE
from controlplane.clusters.following import Name
from controlplane.db import release_connection
from controlplane.documents.values import Object
from controlplane.engine.models import InventoryItem, Watch
from controlplane.engine.sighting import Sighting, matters, sighting_of
from controlplane.store import queue
from controlplane.store.queue import Trigger

HEARD_EVERY_SECONDS = 1


class Recorder:
    """A `Listener`. It only reports; whether an object is ours or has drifted is for a pass to say."""

    def __init__(self, watch: Watch, stop: threading.Event) -> None:
        self._watch = watch
        self._stop = stop
        self._heard_at = 0.0

    def changed(self, objects: dict[Name, Object | None]) -> None:
        with self._database():
            named = self._items().filter(name__in={name for _, name in objects})
            named = named.filter(namespace__in={namespace for namespace, _ in objects})
            owners = {
                pk: owner
                for pk, owner, namespace, name in named.values_list("pk", "owner", "namespace", "name")
                if (namespace, name) in objects
            }
            if not owners:
                return
            sightings = {name: sighting_of(live) if live else None for name, live in objects.items()}
            with transaction.atomic():
                queue.lock(set(owners.values()))
                # Checked under those locks, so a holder that was replaced cannot overwrite its successor.
                if self._held().exists():
                    self._store(
                        InventoryItem.objects.filter(pk__in=owners).defer("applied_fields"), sightings
                    )
                else:
                    self._stop.set()

    def listed(self, names: set[Name]) -> None:
        with self._database():
            missing = list(set(self._items().values_list("namespace", "name")) - names)
            for start in range(0, len(missing), PAGE_SIZE):
                self.changed(dict.fromkeys(missing[start : start + PAGE_SIZE]))
            self._held().update(lists=F("lists") + 1)

    def heard(self) -> None:
        if time.monotonic() - self._heard_at > HEARD_EVERY_SECONDS:
            with self._database():
                self._held().update(heard_at=Now(), problem="")
            self._heard_at = time.monotonic()

    def failed(self, problem: str) -> None:
        self._heard_at = 0
        with suppress(DatabaseError), self._database():
            self._held().update(problem=problem)

    def _store(self, items: QuerySet[InventoryItem], sightings: dict[Name, Sighting | None]) -> None:
        due = set()
        for item in items:
            seen = sightings[item.namespace, item.name]
            if seen and seen == item.seen:
                continue
            if matters(item.seen, seen):
                due.add(item.owner_id)
            # Counted even for an object that is still absent: a running pass may have made it meanwhile.
            item.seen, item.sightings = seen, item.sightings + 1
            item.save(update_fields=["seen", "sightings"])
        queue.mark_due(due, Trigger.CHILD)

    def _items(self) -> QuerySet[InventoryItem]:
        watch = self._watch
        return InventoryItem.objects.filter(cluster=watch.cluster_id, group=watch.group, kind=watch.kind)

    def _held(self) -> QuerySet[Watch]:
        return Watch.objects.filter(pk=self._watch.pk, lease=self._watch.lease)

    @contextmanager
    def _database(self) -> Iterator[None]:
        try:
            yield
        finally:
            release_connection()
