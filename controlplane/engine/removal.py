"""Takes objects out of the inventory, for pruning and deletion alike: deleted, or kept and released."""

from collections.abc import Sequence

from controlplane.clusters.errors import ApiError
from controlplane.documents.values import Object, dig
from controlplane.engine import ownership
from controlplane.engine.convergence import disown
from controlplane.engine.models import InventoryItem
from controlplane.engine.verdicts import ObjectsFailed
from controlplane.engine.workspace import Workspace
from controlplane.store.annotations import PREFIX

PRUNE = f"{PREFIX}prune"
# Deleting one of these destroys data or other people's objects.
KEPT_KINDS = {
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
}


def remove_all(space: Workspace, items: Sequence[InventoryItem], why: str) -> list[str]:
    """Remove the objects, the newest first. Returns what holds up each one that is still there."""
    if not space.may_write:
        space.withheld += [f"{item.ref} is yet to be removed" for item in items]
        return []
    remaining, failures = [], []
    for item in reversed(items):
        try:
            if not _remove(space, item, why):
                remaining.append(f"{item.ref} is {item.as_child().message}")
        except ApiError as error:
            failures.append((item.ref, error))
    if failures:
        raise ObjectsFailed(failures)
    return remaining


def _remove(space: Workspace, item: InventoryItem, why: str) -> bool:
    live = space.read(item.ref)
    if live and not ownership.is_ours(item, live):
        disown(space, item)
        return True
    if live and not live["metadata"].get("deletionTimestamp"):
        item.uid = live["metadata"]["uid"]
        if reason := reason_to_keep(item, live):
            _keep(space, item, reason)
            return True
        space.writer().delete(item.ref, item.uid)
        space.journal.action("deleted", item.ref, item.step, f"was deleted, because {why}")
        live = space.read(item.ref)
    if live and ownership.is_ours(item, live):
        space.inventory.see(item, live)
        return False
    space.inventory.release(item)
    return True


def reason_to_keep(item: InventoryItem, live: Object) -> str | None:
    choice = dig(live, "metadata", "annotations", PRUNE)
    # Any value but "true" keeps, so that "False" or "no" cannot cost someone their data.
    if choice not in (None, "true"):
        return f'it is annotated {PRUNE}: "{choice}"'
    if choice is None and item.type.group_kind in KEPT_KINDS:
        return f'a {item.kind} is deleted only if annotated {PRUNE}: "true"'
    return None


def _keep(space: Workspace, item: InventoryItem, reason: str) -> None:
    unlabelled = dict.fromkeys(ownership.labels_for(space.resource))
    space.writer().patch(item.ref, {"metadata": {"uid": item.uid, "labels": unlabelled}})
    space.inventory.release(item)
    space.journal.action("kept", item.ref, item.step, f"was kept and released, because {reason}")
    space.journal.event("Kept", f"Kept and released {item.ref}, because {reason}")
