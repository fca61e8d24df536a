"""Drives the real write path and engine from a test. Resources go in and come out as documents."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self, TypeVar
from uuid import uuid4

from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import F

from controlplane import clock
from controlplane.accounts.access import SUPERUSER
from controlplane.administration.clusters import register
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectType
from controlplane.db import query
from controlplane.documents.reading import Document, read_object
from controlplane.documents.values import Object
from controlplane.engine.models import Event, InventoryItem, Run, Watch
from controlplane.engine.plan import plans
from controlplane.engine.sources import polls
from controlplane.engine.submissions import apply_all
from controlplane.engine.watching import holder
from controlplane.engine.worker import batches
from controlplane.history import entries
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.queue import leases, marking, subscriptions
from controlplane.store import representation
from controlplane.store.installation import identity
from controlplane.store.models import FeedEntry, Installation, Resource, Subscription, Work
from controlplane.store.revisions import Author
from controlplane.store.targets import Target
from controlplane.store.writes import changes
from controlplane.workloads.descendants import POD
from reconcilers.testing import watches
from reconcilers.testing.cluster import Outsider
from reconcilers.testing.waiting import eventually

T = TypeVar("T")

TESTER = Author("tester", "test", SUPERUSER)


class Harness(ExitStack[Any]):
    def __init__(self, sandbox: Endpoint, engines_endpoint: Endpoint) -> None:
        super().__init__()
        self.namespace = f"test-{secrets.token_hex(4)}"
        self.cluster = Outsider(sandbox, self.namespace)
        self._endpoint = engines_endpoint
        self._holder: holder.WatchHolder | None = None

    def __enter__(self) -> Self:
        ours: list[Any] = [model for model in apps.get_models() if model.__module__.startswith("controlplane.")]
        theirs: list[Any] = [LogEntry, User.groups.through, User, Group, apps.get_model("axes.AccessAttempt")]
        with transaction.atomic():
            for model in [*theirs, *(model for model in ours if model not in (Installation, FeedEntry))]:
                query(f"DELETE FROM {model._meta.db_table}")
            # What earlier tests left in the cluster is then another installation's.
            Installation.objects.update(uid=uuid4())
        identity.cache_clear()
        self.callback(setattr, clock, "ahead", timedelta())
        self.entry = register(TESTER, "sandbox", self._endpoint)
        self.create_namespace(self.namespace)
        self.start_watching()
        self.callback(self.stop_watching)
        return self

    def create_namespace(self, name: str, labels: dict[str, str] | None = None) -> None:
        self.cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})

    def install(self, provider: AnyProvider) -> None:
        """Serve a kind that has no entry point, for this test only."""
        installed().add(provider)
        self.callback(installed().remove, provider)

    def start_watching(self) -> None:
        # Like passes, probes run only when the test says so.
        self._holder = holder.WatchHolder(probes=False)
        self._holder.start()

    def stop_watching(self) -> None:
        if self._holder:
            self._holder.stop()
        self._holder = None

    def target(self, resource: Object) -> Target:
        target = Target.named_by(resource, self.entry, self.namespace)
        return replace(target, cluster=Cluster.fleet()) if target.provider.parent.clusterless else target

    def apply(self, resource: Object | str) -> Object:
        """Create or replace a resource, given as a document or as YAML."""
        document = read_object(resource) if isinstance(resource, str) else resource
        with changes(TESTER) as batch:
            saved = batch.apply(self.target(document), document)
        return representation.document(saved.resource)

    def plan(self, *resources: Object) -> list[Object]:
        """What applying the resources together would do."""
        documents = [Document(resource, f"document {n}") for n, resource in enumerate(resources, 1)]
        cluster = self.target(resources[0]).cluster
        return plans.plan(TESTER, lambda batch: apply_all(batch, cluster, documents, self.namespace))

    def act(self, action: str, resource: Object, *arguments: Any) -> None:
        """`patch`, `delete`, `pause`, `resume`, `rollback`, `restore`, `annotate`, `reconcile` or `abandon`."""
        with changes(TESTER) as batch:
            getattr(batch, action)(self.target(resource), *arguments)

    def get(self, resource: Object) -> Object | None:
        row = Resource.objects.filter(pk=resource["metadata"]["uid"]).first()
        return representation.document(row) if row else None

    def condition(self, resource: Object, condition_type: str = "Ready") -> Object:
        return Resource.objects.get(pk=resource["metadata"]["uid"]).condition(condition_type)

    def events(self, resource: Object) -> list[Object]:
        """Oldest first, as are the runs."""
        return list(map(entries.entry_document, Event.objects.filter(resource_uid=_uid(resource)).order_by("id")))

    def runs(self, resource: Object) -> list[Object]:
        return list(map(entries.entry_document, Run.objects.filter(resource_uid=_uid(resource)).order_by("id")))

    def children(self, resource: Object) -> list[Object]:
        row = Resource.objects.filter(pk=_uid(resource)).first()
        return entries.child_documents(row) if row else []

    def run_pass(self, resource: Object) -> None:
        """Exactly one pass, as a resync would run it, whatever backoff is pending."""
        marking.mark_due([_uid(resource)], marking.Trigger.RESYNC)
        Work.objects.filter(pk=_uid(resource)).update(priority=-2)
        cluster_id = Work.objects.values_list("cluster", flat=True).get(pk=_uid(resource))

        def claim() -> list[leases.Lease]:
            # A watcher may hold the row for a moment, and a claim then passes over it.
            batch = leases.claim(cluster_id)
            leases.give_back([lease for lease in batch if str(lease.resource) != _uid(resource)])
            return [lease for lease in batch if str(lease.resource) == _uid(resource)]

        batches.run_batch(cluster_id, eventually(claim))
        holder.nudged.set()

    def run_due(self) -> None:
        """The polls and passes that are owed now, as a worker would run them."""
        for address in subscriptions.due_addresses():
            polls.poll(address, uuid4())
        for cluster_id in leases.clusters_with_work():
            batches.drain(cluster_id)
        if Watch.objects.filter(lease=None).exists():
            holder.nudged.set()

    def until(self, check: Callable[[], T], seconds: float = 60) -> T:
        """Run the passes that come due until the check holds."""

        def run_and_check() -> T:
            watches.hurry()
            self.run_due()
            return check()

        return eventually(run_and_check, seconds)

    def settle(self) -> None:
        """Run passes until the watches have recorded all that the cluster holds and no pass is due.

        It waits neither for timers nor for what the cluster's own controllers have yet to do.
        """

        def is_settled() -> bool:
            is_heard = not self._holder or watches.have_caught_up(self.cluster.client)
            return is_heard and not (leases.clusters_with_work() or subscriptions.due_addresses())

        self.until(is_settled)

    def advance(self, seconds: float) -> None:
        """Move `reconcilers.now()` on, and bring timers, polls, backoffs and the end of a pause that much nearer."""
        if seconds < 0:
            raise ValueError("the clock moves only forward")
        step = timedelta(seconds=seconds)
        clock.ahead += step
        for model in (Work, Subscription):
            model.objects.update(due_at=F("due_at") - step)

    def until_ready(self, resource: Object) -> Object:
        """Run passes and simulators until the resource is Ready and its children are watched."""

        def ready() -> Object:
            owned = InventoryItem.objects.filter(owner=_uid(resource)).values_list("api_version", "kind", "namespace")
            kinds = {POD, *(ObjectType(api_version, kind) for api_version, kind, _ in owned)}
            for namespace in {self.namespace, *(namespace for _, kind, namespace in owned if namespace)}:
                self.cluster.simulate(kinds, namespace)
            state, triggers = Resource.objects.values_list("state", "work__triggers").get(pk=_uid(resource))
            settled = state == "Ready" and not triggers and (not self._holder or watches.are_open())
            return (settled and self.get(resource)) or {}

        try:
            return self.until(ready)
        except AssertionError:
            raise AssertionError(f"not ready: {self.condition(resource)}") from None


def _uid(resource: Object) -> Any:
    return resource["metadata"]["uid"]
