"""Where a child lives: in a cluster, or in our own store. Owning, adopting and pruning are the same for both."""

from collections.abc import Sequence
from typing import Protocol

from controlplane.apply import labels, managed_fields, manifests
from controlplane.apply.applier import Applier, Difference
from controlplane.apply.changes import Applied, Change
from controlplane.apply.manifests import Desired
from controlplane.apply.updating import ATTEMPTS, Outdated
from controlplane.clusters import overlap
from controlplane.clusters.errors import ApiError
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object, dig
from controlplane.engine.inventory import ownership
from controlplane.engine.inventory.criteria import criteria_for
from controlplane.engine.inventory.observed import Observed, ObservedMetadata, observe
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.clusters import Clusters
from controlplane.engine.reconcile.subjects import Subject
from controlplane.kinds.intents import Apply
from controlplane.kinds.schema import Model
from controlplane.store.installation import identity


class Destination(Protocol):
    is_stored: bool
    creates_blindly: bool

    def cluster_of(self, ref: ObjectRef) -> Cluster: ...

    def is_namespaced(self, ref: ObjectRef) -> bool: ...

    def prepare(self, intent: Apply, ref: ObjectRef) -> Desired: ...

    def criteria_for(self, ref: ObjectRef, checks: Sequence[Model]) -> Object:
        """What the object's health is judged by."""

    def recall(self, item: InventoryItem) -> Observed | None:
        """Its state, if it is known without a read to be as we left it."""

    def recall_stranger(self, ref: ObjectRef) -> ObservedMetadata | None:
        """Someone else's object of that name, if one is known without a read."""

    def read(self, ref: ObjectRef) -> Object | None: ...

    def read_and_follow(self, ref: ObjectRef) -> Object | None: ...

    def observe(self, item: InventoryItem, live: Object) -> Observed: ...

    def is_our_writing(self, live: Object) -> bool:
        """Whether its labels can be believed."""

    def compare(self, desired: Desired, applied: Applied, live: Object) -> Difference: ...

    def drift_in(self, item: InventoryItem, live: Object) -> Object | None: ...

    def accept(self, desired: Desired, live: Object, autoscaled: bool) -> Change: ...

    def create(self, desired: Desired) -> Change: ...

    def update(self, desired: Desired, applied: Applied, live: Object, difference: Difference) -> Change: ...

    def check_replacement(self, desired: Desired) -> None: ...

    def delete(self, item: InventoryItem, live: Object) -> bool:
        """Whether it is known to have gone. Raises Outdated if it may have been marked since `live` was read."""

    def let_go(self, item: InventoryItem, live: Object) -> None:
        """Take our labels off, and leave a mark by which this resource can take it back."""


class ClusterDestination(Applier):
    is_stored = False

    def __init__(self, subject: Subject, clusters: Clusters) -> None:
        super().__init__(clusters, identity().digest)
        self.creates_blindly = subject.writer.creates_blindly
        self._subject = subject
        self._clusters = clusters
        self._labels = ownership.labels_for(subject.resource)

    def cluster_of(self, ref: ObjectRef) -> Cluster:
        return self._clusters.reachable(ref.cluster)

    def is_namespaced(self, ref: ObjectRef) -> bool:
        return self._clusters.is_namespaced(ref)

    def prepare(self, intent: Apply, ref: ObjectRef) -> Desired:
        return manifests.prepare(intent, ref, self._subject.provider, self._labels, self._digest)

    def criteria_for(self, ref: ObjectRef, checks: Sequence[Model]) -> Object:
        """What its CRD said is asked again after an edit, and while it matters."""
        resource, item = self._subject.resource, self._subject.inventory.get(ref)
        is_routine = (
            self._subject.writer.trusts_observed and resource.status["observedGeneration"] == resource.generation
        )
        is_silent = item and item.observed and item.observed["health"] != "Current" and not item.observed["status"]
        earlier = item.criteria if item and is_routine and not is_silent else {}
        return criteria_for(self.cluster_of(ref), ref.type, checks, earlier)

    def recall(self, item: InventoryItem) -> Observed | None:
        return item.observed if self._subject.inventory.is_as_applied(item) else None

    def recall_stranger(self, ref: ObjectRef) -> ObservedMetadata | None:
        return self._subject.references.recall(self.cluster_of(ref).pk, ref)

    def read(self, ref: ObjectRef) -> Object | None:
        return self._clusters.read(ref)

    def read_and_follow(self, ref: ObjectRef) -> Object | None:
        return self._clusters.read_and_follow(ref)

    def observe(self, item: InventoryItem, live: Object) -> Observed:
        self._subject.secrets.recall_if_news(item, live)
        return observe(live, self._subject.secrets.redactor, item.criteria)

    def is_our_writing(self, live: Object) -> bool:
        """A copy may carry our labels and even our field manager, but then from before its own creation."""
        ours = next(filter(managed_fields.is_ours, managed_fields.entries(live)), {})
        return bool(ours.get("time", "") >= live["metadata"]["creationTimestamp"])

    def drift_in(self, item: InventoryItem, live: Object) -> Object | None:
        return self.drift_from(item.applied, live, manifests.sensitive_paths(self._subject.provider, item.type))

    def delete(self, item: InventoryItem, live: Object) -> bool:
        def send(version: str) -> bool:
            return self._clusters.fenced(item.remote, is_removal=True).delete(item.ref, item.uid, version)

        for _ in range(ATTEMPTS):
            try:
                return send(live["metadata"].get("resourceVersion", ""))
            except ApiError as error:
                if error.reason != "Conflict":
                    raise
            with overlap.alone():
                judged, live = live, self.read(item.ref) or {}
            if dig(live, "metadata", "uid") != item.uid or "deletionTimestamp" in live["metadata"]:
                return False
            if any(live["metadata"].get(key) != judged["metadata"].get(key) for key in ("labels", "annotations")):
                raise Outdated
        # Its status changes faster than a request travels, and its marks were the same a moment ago.
        return send("")

    def let_go(self, item: InventoryItem, live: Object) -> None:
        uid = live["metadata"]["uid"]
        mark = {labels.RELEASED: ownership.release_mark(str(self._subject.resource.uid), uid)}
        metadata = {"uid": uid, "labels": dict.fromkeys(self._labels), "annotations": mark}
        self._clusters.fenced(item.remote).patch(item.ref, {"metadata": metadata})
