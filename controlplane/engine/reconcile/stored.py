"""The destination of children that are resources themselves. They go through the write path, in any cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from django.utils.functional import cached_property

from controlplane import db
from controlplane.apply import labels
from controlplane.apply.applier import Difference
from controlplane.apply.changes import Applied, Change, ChangeAction
from controlplane.apply.manifests import Desired
from controlplane.apply.updating import MustReplace, Outdated
from controlplane.clusters.errors import ApiError
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.inventory import ownership
from controlplane.engine.inventory.observed import Observed, ObservedMetadata, observe_resource
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.clusters import Clusters
from controlplane.engine.reconcile.listed import Listed
from controlplane.engine.reconcile.subjects import PROVIDER_MISSING, Subject
from controlplane.kinds.intents import Apply
from controlplane.kinds.registry import installed
from controlplane.kinds.schema import Model
from controlplane.kinds.signals import Stall
from controlplane.store import delegation, relations, representation
from controlplane.store.admission import IMMUTABLE, Provenance
from controlplane.store.errors import AlreadyExists, Conflict, Invalid, NotFound, Refusal
from controlplane.store.installation import identity
from controlplane.store.models import Resource
from controlplane.store.preconditions import Preconditions
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved


class StoreDestination:
    """`owner` stands for the owner label, `released_by` for the release mark, and the revision for our fields."""

    is_stored = True
    creates_blindly = False

    def __init__(self, subject: Subject, clusters: Clusters, listed: Listed) -> None:
        self._subject = subject
        self._owner = subject.resource
        self._clusters = clusters
        self._listed = listed
        self._is_atomic = subject.provider.atomic
        # Behind the documents that were handed out.
        self._rows: dict[str, Resource] = {}

    def cluster_of(self, ref: ObjectRef) -> Cluster:
        return self._clusters.registered(ref.cluster)

    def is_namespaced(self, ref: ObjectRef) -> bool:
        if (provider := installed().get(*ref.type.group_kind)) is None:
            raise Stall(f"no installed provider serves {ref.type}", PROVIDER_MISSING)
        return provider.parent.namespaced

    def prepare(self, intent: Apply, ref: ObjectRef) -> Desired:
        metadata = {key: value for key, value in intent.manifest["metadata"].items() if key != "namespace"}
        manifest = intent.manifest | {"metadata": metadata}
        # A child that writes others is written again when its owner gets another author.
        content = [intent.manifest, self._owner.authority] if self._is_atomic and not ref.cluster else intent.manifest
        return Desired(ref, manifest, identity().digest(content), rolls_back_to=intent.rolls_back_to)

    def criteria_for(self, ref: ObjectRef, checks: Sequence[Model]) -> Object:
        return {}

    @cached_property
    def _owned(self) -> dict[str, Resource]:
        uids = [item.uid for item in self._subject.inventory.items() if item.is_stored and item.uid]
        rows = db.fetch(Resource, "uid = ANY(%(uids)s::uuid[])", {"uids": uids}, ("spec", "memory", "last_pass"))
        return {str(row.uid): row for row in rows}

    def recall(self, item: InventoryItem) -> Observed | None:
        row = self._owned.get(item.uid)
        return observe_resource(row) if row and str(row.revision) == item.applied_fingerprint else None

    def state_of(self, item: InventoryItem) -> Observed | None:
        return observe_resource(row) if (row := self._owned.get(item.uid)) else None

    def forget_changes(self) -> None:
        vars(self).pop("_owned", None)

    def gone_among(self, items: Sequence[InventoryItem]) -> list[InventoryItem]:
        owned = db.query("SELECT uid::text FROM store_resource WHERE owner_id = %(owner)s", {"owner": self._owner.pk})
        uids = {uid for (uid,) in owned}
        return [item for item in items if item.uid and item.uid not in uids]

    def recall_stranger(self, ref: ObjectRef) -> ObservedMetadata | None:
        return None

    def read(self, ref: ObjectRef) -> Object | None:
        row = self._target(ref).rows().select_related("cluster").first()
        return self._document(row) if row else None

    def follow(self, ref: ObjectRef) -> None:
        with suppress(Stall):
            where = self.cluster_of(ref).pk, ref.type.kind, ref.namespace, ref.name
            self._subject.writer.for_real(lambda lease: relations.follow(self._owner, *where), otherwise=None)

    def read_and_follow(self, ref: ObjectRef) -> Object | None:
        self.follow(ref)
        return self.read(ref)

    def observe(self, item: InventoryItem, live: Object) -> Observed:
        return observe_resource(self._rows[live["metadata"]["uid"]])

    def is_our_writing(self, live: Object) -> bool:
        return True

    def compare(self, desired: Desired, applied: Applied, live: Object) -> Difference:
        now = self.accept(desired, live, autoscaled=False).applied
        # Nobody else may edit such a child, so its revision has moved for a pause, a decision or a render.
        is_converged = applied.manifest == desired.digest if self._is_atomic else applied == now
        return Difference(is_converged, is_outdated=not is_converged)

    def drift_in(self, item: InventoryItem, live: Object) -> Object | None:
        return None

    def accept(self, desired: Desired, live: Object, autoscaled: bool) -> Change:
        applied = Applied(desired.digest, str(self._rows[live["metadata"]["uid"]].revision), {}, [])
        return Change(desired.ref, ChangeAction.UNCHANGED, stored=live, applied=applied)

    def create(self, desired: Desired) -> Change:
        provenance = self._listed.provenance(desired.ref, desired.manifest)
        with self._saving() as batch:
            try:
                row = batch.create(self._target(desired.ref), desired.manifest, provenance).resource
            except AlreadyExists as refusal:
                raise ApiError(409, str(refusal), "Conflict") from None
            self._make_ours(batch, desired, row)
        return self._saved(desired, row, ChangeAction.CREATED)

    def update(self, desired: Desired, applied: Applied, live: Object, difference: Difference) -> Change:
        target = self._target(desired.ref)
        with self._saving() as batch:
            try:
                batch.lock(target, Preconditions(uid=live["metadata"]["uid"]))
            except (NotFound, Conflict):
                raise Outdated from None
            try:
                saved = save(
                    batch,
                    target,
                    desired.manifest,
                    desired.rolls_back_to,
                    self._listed.provenance(desired.ref, desired.manifest),
                )
            except Invalid as invalid:
                # A replacement takes two transactions, and would delete past the guard on pruning.
                may_replace = applied.manifest and not self._is_atomic
                if may_replace and all(cause.reason == IMMUTABLE for cause in invalid.causes):
                    raise MustReplace("its spec cannot change") from None
                raise
            self._make_ours(batch, desired, saved.resource)
        is_same = saved.result == "unchanged"
        return self._saved(desired, saved.resource, ChangeAction.UNCHANGED if is_same else ChangeAction.CHANGED)

    def check_replacement(self, desired: Desired) -> None:
        """The write path has found nothing else wrong with it."""

    def delete(self, item: InventoryItem, live: Object) -> bool:
        as_judged = Preconditions(uid=item.uid, revision=self._rows[live["metadata"]["uid"]].revision)
        with self._saving(is_removal=True) as batch, suppress(NotFound):
            try:
                batch.delete(self._target(item.ref), as_judged)
            except Conflict:
                raise Outdated from None
        return False

    def let_go(self, item: InventoryItem, live: Object) -> None:
        with self._saving(is_removal=True) as batch, suppress(NotFound, Conflict):
            row = batch.lock(self._target(item.ref), Preconditions(uid=live["metadata"]["uid"]))
            Resource.objects.filter(pk=row.pk).update(owner=None, released_by=self._owner.uid)

    def _target(self, ref: ObjectRef) -> Target:
        return Target(self.cluster_of(ref), ref.type.group, ref.type.kind, ref.namespace, ref.name)

    def _make_ours(self, batch: Changes, desired: Desired, row: Resource) -> None:
        self._listed.refuse_exposure(desired.ref, row)
        if row.cluster.is_fleet:
            delegation.refuse_as_child(self._owner, row)
            batch.entrust(row)
        Resource.objects.filter(pk=row.pk).update(owner=self._owner, released_by=None)

    def _saved(self, desired: Desired, row: Resource, action: ChangeAction) -> Change:
        row.owner_id, row.released_by = self._owner.pk, None
        return replace(self.accept(desired, self._document(row), autoscaled=False), action=action)

    def _document(self, row: Resource) -> Object:
        document, uid = representation.document(row), str(row.uid)
        self._rows[uid] = row
        owned = {labels.INSTALLATION_LABEL: identity().uid, labels.OWNER_LABEL: str(row.owner_id or "")}
        released = {labels.RELEASED: ownership.release_mark(str(row.released_by), uid)} if row.released_by else {}
        document["metadata"] |= {"labels": row.labels | owned, "annotations": row.annotations | released}
        return document

    @contextmanager
    def _saving(self, is_removal: bool = False) -> Iterator[Changes]:
        try:
            with self._subject.writer.saving(self._owner, is_removal) as batch:
                yield batch
        except Refusal as refusal:
            # As a cluster would put it, so that the same rules decide what follows.
            raise ApiError(refusal.code if refusal.code >= 500 else 422, str(refusal)) from None


def save(batch: Changes, target: Target, manifest: Object, rolls_back_to: int, provenance: Provenance | None) -> Saved:
    went_back = None
    # An erased revision is no obstacle: the manifest itself is enough.
    with suppress(NotFound, Conflict):
        went_back = batch.rollback(target, rolls_back_to) if rolls_back_to else None
    saved = batch.apply(target, manifest, provenance)
    return went_back if went_back and saved.result == "unchanged" else saved
