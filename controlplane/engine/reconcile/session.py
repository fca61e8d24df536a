"""The parts that one pass works with. Each is built once, here, and keeps its own state."""

from dataclasses import replace
from typing import Final

from controlplane.documents.values import Object
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.change_sets import Record, Recorder
from controlplane.engine.reconcile.clusters import Clusters
from controlplane.engine.reconcile.destinations import ClusterDestination, Destination
from controlplane.engine.reconcile.diagnosis import Diagnostician
from controlplane.engine.reconcile.listed import Listed
from controlplane.engine.reconcile.one_shots import TrackedAnnotations
from controlplane.engine.reconcile.services import context_for
from controlplane.engine.reconcile.stored import StoreDestination
from controlplane.engine.reconcile.subjects import Subject


class Session:
    def __init__(self, subject: Subject, user: str, record: Record) -> None:
        self.subject: Final = subject
        self.resource: Final = subject.resource
        self.provider: Final = subject.provider
        self.writer: Final = subject.writer
        self.inventory: Final = subject.inventory
        self.record: Final = Recorder(record)
        self.clusters: Final = Clusters(subject, user, self.record)
        self.diagnostician: Final = Diagnostician(subject, self.clusters)
        self.annotations: Final = TrackedAnnotations(subject.parent.annotations)
        self.context: Final = context_for(subject, self.clusters, self.annotations, self.record)
        self.in_cluster: Final[Destination] = ClusterDestination(subject, self.clusters)
        self.listed: Final = Listed(subject)
        self.in_store: Final = StoreDestination(subject, self.clusters, self.listed)

    def destination_of(self, item: InventoryItem) -> Destination:
        return self.in_store if item.is_stored else self.in_cluster

    def observe(self, item: InventoryItem, live: Object) -> None:
        self.inventory.record_observed(item, self.destination_of(item).observe(item, live))

    def reason_to_release(self, scope: str, live: Object) -> str | None:
        """The kind's own say on letting go of a child that was rendered under this key."""
        return self.provider.releases(replace(self.context, item=scope), live) if self.provider.releases else None
