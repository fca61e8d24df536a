"""Drives the real write path and engine from a test. Resources go in and come out as documents."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.db import transaction

from controlplane.clusters.endpoint import Endpoint
from controlplane.db import query
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object
from controlplane.engine import batches, history, leases
from controlplane.engine.models import Event, InventoryItem, Run, Watch
from controlplane.engine.registration import register
from controlplane.engine.watching import holder
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.store import queue, representation
from controlplane.store.models import Installation, Resource, Work
from controlplane.store.targets import Target
from controlplane.store.writes import Author, changes
from reconcilers.testing.cluster import Outsider
from reconcilers.testing.waiting import eventually

T = TypeVar("T")

TESTER = Author("tester", "test", is_superuser=True)


class Harness(ExitStack[Any]):
    def __init__(self, sandbox: Endpoint, engines_endpoint: Endpoint) -> None:
        super().__init__()
        self.namespace = f"test-{secrets.token_hex(4)}"
        self.cluster = Outsider(sandbox, self.namespace)
        self._endpoint = engines_endpoint
        self._holder: holder.WatchHolder | None = None

    def __enter__(self) -> Self:
        ours: list[Any] = [
            model for model in apps.get_models() if model.__module__.startswith("controlplane.")
        ]
        with transaction.atomic():
            for model in [LogEntry, User, *(model for model in ours if model is not Installation)]:
                query(f"DELETE FROM {model._meta.db_table}")
        self.entry = register("sandbox", self._endpoint)
        self.create_namespace(self.namespace)
        self.start_watching()
        self.callback(self.stop_watching)
        return self

    def create_namespace(self, name: str, labels: dict[str, str] | None = None) -> None:
        self.cluster.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        )

    def install(self, provider: AnyProvider) -> None:
        """Serve a kind that has no entry point, for this test only."""
        installed().add(provider)
        self.callback(installed().remove, provider)

    def start_watching(self) -> None:
        self._holder = holder.WatchHolder()
        self._holder.start()

    def stop_watching(self) -> None:
        if self._holder:
            self._holder.stop()
        self._holder = None

    def target(self, resource: Object) -> Target:
        return Target.named_by(resource, self.entry, self.namespace)

    def apply(self, resource: Object | str) -> Object:
        """Create or replace a resource, given as a document or as YAML."""
        document = read_object(resource) if isinstance(resource, str) else resource
        with changes(TESTER) as batch:
            return representation.document(batch.apply(self.target(document), document).resource)

    def act(self, action: str, resource: Object, *arguments: Any) -> None:
        """`patch`, `delete`, `pause`, `resume`, `rollback`, `reconcile` or `abandon`."""
        with changes(TESTER) as batch:
            getattr(batch, action)(self.target(resource), *arguments)

    def get(self, resource: Object) -> Object | None:
        row = Resource.objects.filter(pk=resource["metadata"]["uid"]).first()
        return representation.document(row) if row else None

    def condition(self, resource: Object, condition_type: str = "Ready") -> Object:
        return Resource.objects.get(pk=resource["metadata"]["uid"]).condition(condition_type)

    def events(self, resource: Object) -> list[Object]:
        """Oldest first, as are the runs."""
        return history.event_documents(list(Event.objects.filter(resource_uid=_uid(resource)).order_by("id")))

    def runs(self, resource: Object) -> list[Object]:
        return history.run_documents(list(Run.objects.filter(resource_uid=_uid(resource)).order_by("id")))

    def children(self, resource: Object) -> list[Object]:
        items = InventoryItem.objects.filter(owner=_uid(resource)).select_related("cluster").order_by("id")
        return [history.child_document(item) for item in items]

    def run_pass(self, resource: Object) -> None:
        """Exactly one pass, as a resync would run it, whatever backoff is pending."""
        queue.mark_due([_uid(resource)], queue.Trigger.RESYNC)
        Work.objects.filter(pk=_uid(resource)).update(priority=-1)
        first, *others = leases.claim(self.entry.pk)
        leases.give_back(others)
        batches.run_batch(self.entry.pk, [first])
        holder.nudged.set()

    def run_due(self) -> None:
        """The passes that are owed now, as a worker would run them."""
        for cluster_id in leases.clusters_with_work():
            batches.drain(cluster_id)
        if Watch.objects.filter(lease=None).exists():
            holder.nudged.set()

    def until(self, check: Callable[[], T], seconds: float = 60) -> T:
        """Run the passes that come due until the check holds."""

        def run_and_check() -> T:
            self.run_due()
            return check()

        return eventually(run_and_check, seconds)

    def until_ready(self, resource: Object) -> Object:
        """Run passes and start pods until the resource is Ready and its children are watched."""

        def ready() -> Object:
            self.cluster.start_pods()
            row = Resource.objects.select_related("work").get(pk=_uid(resource))
            watched = Watch.objects.live().count() == Watch.objects.count() or not self._holder
            settled = row.state == "Ready" and not row.work.triggers and watched
            return representation.document(row) if settled else {}

        try:
            return self.until(ready)
        except AssertionError:
            raise AssertionError(f"not ready: {self.condition(resource)}") from None


def _uid(resource: Object) -> Any:
    return resource["metadata"]["uid"]
