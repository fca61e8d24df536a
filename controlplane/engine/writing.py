"""Gets one manifest onto one existing object of ours, by whatever means the server leaves."""

from collections.abc import Sequence

from controlplane.clusters.errors import ApiError, UnknownKind
from controlplane.documents.values import Object, dig
from controlplane.engine import handover, quirks, sharing
from controlplane.engine.manifests import Wanted
from controlplane.engine.models import InventoryItem
from controlplane.engine.workspace import Workspace
from controlplane.kinds.signals import Stall
from controlplane.store.annotations import PREFIX

REPLACE = f"{PREFIX}replace"


class Outdated(Exception):
    """The object changed between our read and our write."""


class MustReplace(Exception):
    """Its text says why the object cannot be updated in place."""


def is_autoscaled(space: Workspace, wanted: Wanted, item: InventoryItem, live: Object) -> bool:
    """Asked only where the answer matters: the counts differ, or we were leaving them alone."""
    replicas = dig(live, "spec", "replicas")
    if replicas is None or not wanted.ref.namespace or "spec.replicas" in wanted.ignore:
        return False
    ours = dig(wanted.manifest, "spec", "replicas")
    if not item.autoscaled and (replicas == ours or (ours is None and "spec.replicas" not in item.applied_fields)):
        return False
    try:
        pages = space.client(wanted.ref.cluster).pages(quirks.AUTOSCALER, wanted.ref.namespace)
        return any(quirks.scales(autoscaler, wanted.ref) for page in pages for autoscaler in page["items"])
    except UnknownKind:
        return False


def update(space: Workspace, wanted: Wanted, item: InventoryItem, live: Object, ignore: Sequence[str]) -> Object:
    """The object as the server stored it. Raises MustReplace if only a new object can be as wanted."""
    if quirks.binds_another_role(wanted.ref, wanted.manifest, live):
        raise MustReplace("its role cannot change")
    try:
        return _update(space, wanted, item, live, ignore)
    except ApiError as error:
        if error.reason == "Conflict":
            raise Outdated from None
        immutable = [field for field, words in error.causes if quirks.says_immutable(words)]
        # Any other complaint is the one to show, and no reason to delete anything.
        if not immutable or len(immutable) < len(error.causes):
            raise
        why = f"{', '.join(dict.fromkeys(immutable))} cannot change"
        if dig(wanted.manifest, "metadata", "annotations", REPLACE) == "true":
            raise MustReplace(why) from None
        advice = f'To delete the object and create it anew, annotate it {REPLACE}: "true".'
        raise Stall(f"{wanted.ref}: {why} (immutable). {advice}", "ImmutableField") from None


def check_replacement(space: Workspace, wanted: Wanted) -> None:
    """Have the server validate the new object, under another name, before the old one is deleted."""
    stand_in = {"name": f"{wanted.ref.name[:40].rstrip('-.')}-dry-run"}
    manifest = wanted.manifest | {"metadata": wanted.manifest["metadata"] | stand_in}
    try:
        space.client(wanted.ref.cluster).variant(dry_run=True).create(manifest)
    except ApiError as error:
        held_by_the_old = error.causes and all("already allocated" in words for _, words in error.causes)
        if not (held_by_the_old or "exceeded quota" in error.message):
            raise


def _update(space: Workspace, wanted: Wanted, item: InventoryItem, live: Object, ignore: Sequence[str]) -> Object:
    if not item.applied_manifest and (entries := handover.entries_for_adoption(live, wanted.manifest)):
        _check_adoption(space, wanted, live, ignore)
        live = _hand_over(space, wanted, live, entries)
    try:
        return _apply(space, wanted, item, live, ignore)
    except ApiError as error:
        was_valid = item.applied_manifest == wanted.digest
        entries = handover.entries_clearing_the_way(live, wanted.manifest, error.causes, was_valid)
        if error.code != 422 or not entries:
            raise
        if space.is_plan:
            # A dry run cannot build on another, so one patch stands in for the hand-over and the apply.
            patch = handover.with_forbidden_fields_nulled(wanted.manifest, error.causes)
            return space.writer(wanted.ref.cluster).patch(wanted.ref, patch)
    return _apply(space, wanted, item, _hand_over(space, wanted, live, entries), ignore)


def _check_adoption(space: Workspace, wanted: Wanted, live: Object, ignore: Sequence[str]) -> None:
    """An object that we cannot write must keep its managers."""
    manifest = sharing.manifest_beside_others(wanted, ignore, live, [])
    try:
        space.client(wanted.ref.cluster).variant(dry_run=True).update(manifest, live["metadata"]["uid"])
    except ApiError as error:
        if not handover.entries_clearing_the_way(live, wanted.manifest, error.causes, was_valid=False):
            raise


def _apply(space: Workspace, wanted: Wanted, item: InventoryItem, live: Object, ignore: Sequence[str]) -> Object:
    manifest = sharing.manifest_beside_others(wanted, ignore, live, item.applied_entries)
    if space.provider.releases:
        # The kind judged this version; a later one may be one to let go of.
        version = {"resourceVersion": live["metadata"]["resourceVersion"]}
        manifest = manifest | {"metadata": manifest["metadata"] | version}
    return space.writer(wanted.ref.cluster).update(manifest, item.uid)


def _hand_over(space: Workspace, wanted: Wanted, live: Object, entries: list[Object]) -> Object:
    patch = {"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries}}
    return space.writer(wanted.ref.cluster).patch(wanted.ref, patch)
