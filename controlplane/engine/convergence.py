"""Brings one cluster object to its wanted state, writing only what differs and only what is ours."""

from controlplane.clusters.errors import ApiError, ClusterError
from controlplane.documents.values import Object
from controlplane.engine import displacement, drift, ownership
from controlplane.engine.inventory import owned_by_rival
from controlplane.engine.manifests import Wanted, sensitive_paths
from controlplane.engine.models import InventoryItem
from controlplane.engine.workspace import Workspace
from controlplane.kinds.signals import Stall


def converge(space: Workspace, wanted: Wanted) -> InventoryItem | None:
    """The object's inventory item; None if a pause kept it from being made."""
    item = space.inventory.get(wanted.ref)
    if item:
        item.step = wanted.step
        if item.applied_manifest == wanted.digest and space.inventory.is_as_applied(item):
            item.drift = None
            return item
    elif space.may_write and not space.lease.failures and (item := _create(space, wanted, None)):
        # A new object costs one request. After a failure we look first, so a conflict costs no write.
        return item

    # What was last seen may be stale, so only the cluster's own answer leads to a write.
    live = space.read(wanted.ref)
    if item and live and not ownership.is_ours(item, live):
        disown(space, item)
        item = None
    if live is None:
        return _restore(space, wanted, item)
    if item is None:
        return _adopt(space, wanted, live)
    _update(space, wanted, item, live)
    return item


def survey(space: Workspace, item: InventoryItem) -> None:
    """Show the drift of an object whose step this pass did not reach."""
    if space.inventory.is_as_applied(item):
        item.drift = None
    elif item.applied_manifest:
        live = space.read(item.ref)
        if live and ownership.is_ours(item, live):
            space.inventory.see(item, live)
            _report_drift(space, item, _drift_of(space, item, live))
        else:
            item.seen = None
            _report_drift(space, item, drift.DELETED)


def disown(space: Workspace, item: InventoryItem) -> None:
    space.inventory.release(item)
    if item.uid:
        space.journal.action("released", item.ref, item.step, "is someone else's now and was left alone")


def _restore(space: Workspace, wanted: Wanted, item: InventoryItem | None) -> InventoryItem | None:
    if item:
        item.seen = None
    if not space.may_write:
        space.withheld.append(f"{wanted.ref} is missing")
        if item and item.applied_manifest:
            _report_drift(space, item, drift.DELETED)
        return item
    if created := _create(space, wanted, item):
        return created
    raise ClusterError(f"{wanted.ref} appeared while it was being created")


def _create(space: Workspace, wanted: Wanted, item: InventoryItem | None) -> InventoryItem | None:
    """None if the object turns out to exist."""
    is_new = item is None
    if item is None:
        item = space.inventory.claim(wanted.ref, wanted.step)
    else:
        space.inventory.expect(item, uid="")
    try:
        live = space.client().create(wanted.manifest)
    except ClusterError as error:
        # After a timeout or a server error the object may exist, so the claim has to stand.
        refused = isinstance(error, ApiError) and (error.code < 500 or error.is_about_content)
        if refused and is_new:
            space.inventory.release(item)
        if isinstance(error, ApiError) and error.reason == "Conflict":
            return None
        space.journal.event(f"Creating-{wanted.step}", f"Creating {wanted.ref}")
        space.journal.event("CreateError", f"Cannot create {wanted.ref}: {error}", warning=True)
        raise
    space.journal.event(f"Creating-{wanted.step}", f"Creating {wanted.ref}")
    if item.applied_manifest:
        why = f"{drift.describe(drift.DELETED)} and was created again"
        space.journal.action("healed", wanted.ref, wanted.step, why, drift.DELETED)
    else:
        space.journal.action("created", wanted.ref, wanted.step, "was created")
    _record_applied(space, wanted, item, live)
    return item


def _adopt(space: Workspace, wanted: Wanted, live: Object) -> InventoryItem | None:
    if rival := space.inventory.rival_for(wanted.ref):
        raise owned_by_rival(wanted.ref, rival)
    if obstacle := ownership.obstacle_to_adoption(space.resource, live):
        raise Stall(f"{wanted.ref} {obstacle}", "Conflict")
    if not space.may_write:
        space.withheld.append(f"{wanted.ref} is yet to be adopted")
        return None
    item = space.inventory.claim(wanted.ref, wanted.step, live["metadata"]["uid"])
    try:
        applied = _write(space, wanted, item, live)
    except ApiError:
        space.inventory.release(item)
        raise
    _record_applied(space, wanted, item, applied)
    space.journal.action("adopted", wanted.ref, wanted.step, "existed and was adopted")
    space.journal.event("Adopted", f"Adopted {wanted.ref}")
    return item


def _update(space: Workspace, wanted: Wanted, item: InventoryItem, live: Object) -> None:
    item.uid = live["metadata"]["uid"]
    seen = space.inventory.see(item, live)
    if live["metadata"].get("deletionTimestamp"):
        return
    drifted = _drift_of(space, item, live)
    is_outdated = item.applied_manifest != wanted.digest
    if not is_outdated and seen["fingerprint"] == item.applied_fingerprint:
        item.drift = None
        return
    if not space.may_write:
        _report_drift(space, item, drifted)
        space.withheld.append(f"{wanted.ref} {drift.describe(drifted) if drifted else 'is out of date'}")
        return

    applied = _write(space, wanted, item, live)
    _record_applied(space, wanted, item, applied)
    if applied["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"]:
        return
    if drifted and not is_outdated:
        why = f"{drift.describe(drifted)} and was restored"
        space.journal.action("healed", wanted.ref, wanted.step, why, drifted)
        space.journal.event("DriftHealed", f"{wanted.ref} {why}")
    else:
        space.journal.action("changed", wanted.ref, wanted.step, "was updated to match the spec", drifted)


def _write(space: Workspace, wanted: Wanted, item: InventoryItem, live: Object) -> Object:
    if _binds_another_role(wanted, live):
        space.writer().delete(wanted.ref, item.uid)
        space.inventory.expect(item, uid="")
        space.journal.action(
            "replaced", wanted.ref, wanted.step, "was replaced, because its role cannot change"
        )
        return space.client().create(wanted.manifest)
    try:
        return space.writer().update(wanted.manifest, item.uid)
    except ApiError as error:
        # The server accepted this very manifest before, so what it refuses now is someone else's edit.
        was_valid = error.code == 422 and item.applied_manifest == wanted.digest
        entries = was_valid and displacement.entries_with_intruders_taken(live, wanted.manifest, error.fields)
        if not entries:
            raise
    version = live["metadata"]["resourceVersion"]
    space.writer().patch(wanted.ref, {"metadata": {"resourceVersion": version, "managedFields": entries}})
    return space.writer().update(wanted.manifest, item.uid)


def _binds_another_role(wanted: Wanted, live: Object) -> bool:
    if wanted.ref.type.group != "rbac.authorization.k8s.io" or "roleRef" not in wanted.manifest:
        return False
    return any(wanted.manifest["roleRef"].get(key) != live["roleRef"][key] for key in ("kind", "name"))


def _drift_of(space: Workspace, item: InventoryItem, live: Object) -> Object | None:
    return drift.drift_of(live, item.applied_fields, sensitive_paths(space.provider, item.type))


def _report_drift(space: Workspace, item: InventoryItem, found: Object | None) -> None:
    """For drift that stays for now: once, not on every pass."""
    if found and found != item.drift:
        space.journal.action("drifted", item.ref, item.step, drift.describe(found), found)
        space.journal.event("DriftDetected", f"{item.ref} {drift.describe(found)}", warning=True)
    item.drift = found


def _record_applied(space: Workspace, wanted: Wanted, item: InventoryItem, live: Object) -> None:
    item.api_version = wanted.ref.type.api_version
    item.uid = live["metadata"]["uid"]
    item.applied_manifest = wanted.digest
    item.applied_fingerprint = space.inventory.see(item, live)["fingerprint"]
    item.applied_fields = drift.field_digests(live, sensitive_paths(space.provider, item.type))
    item.drift = None
