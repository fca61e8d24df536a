"""A second look at a claim that is not bound, where only its StorageClass tells whether it ever will be."""

from contextlib import suppress
from dataclasses import replace

from controlplane.clusters.errors import ApiError
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import dig
from controlplane.engine.inventory.observed import Observed, may_be_stuck
from controlplane.engine.reconcile.change_sets import Timer, Work
from controlplane.engine.reconcile.session import Session
from controlplane.kinds.context import Child

STORAGE_CLASS = ObjectType("storage.k8s.io/v1", "StorageClass")
# Nothing tells us when a StorageClass is created.
MISSING_CLASS_SECONDS = 30


def judge_by_class(session: Session, child: Child) -> Work[Child]:
    item = session.inventory.get(child.ref) if child.health == "InProgress" and session.writer.waits else None
    if item and item.observed and may_be_stuck(item.type, item.observed, item.criteria):
        # Without the right to look, the child stays as it was judged.
        with suppress(ApiError):
            child = yield from _claim(session, child)
        observed: Observed = item.observed
        session.inventory.record_observed(
            item, {**observed, "health": child.health, "message": child.message, "isDiagnosed": True}
        )
    return child


def _claim(session: Session, child: Child) -> Work[Child]:
    live = session.clusters.read(child.ref)
    name = dig(live, "spec", "storageClassName")
    is_being_bound = dig(live, "spec", "volumeName") or dig(
        live, "metadata", "annotations", "volume.kubernetes.io/selected-node"
    )
    if not name or is_being_bound:
        return child
    # As the installation: a namespace's user may not read StorageClasses.
    storage_class = session.clusters.reachable(child.ref.cluster).client().get(ObjectRef(STORAGE_CLASS, "", name))
    if storage_class is None:
        yield Timer(MISSING_CLASS_SECONDS)
        return replace(child, message=f"not bound yet, and there is no StorageClass {name}")
    if storage_class.get("volumeBindingMode") == "WaitForFirstConsumer":
        return replace(child, health="Current", message="it is bound once a pod uses it")
    return child
