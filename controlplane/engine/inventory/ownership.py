"""Whose an object is. Labels find our children; the inventory and the uid decide."""

from contextlib import suppress
from uuid import UUID

from controlplane.apply.labels import INSTALLATION_LABEL, OWNER_LABEL, RELEASED
from controlplane.documents.values import Object, dig
from controlplane.engine.inventory.lineage import Lives
from controlplane.engine.models import InventoryItem
from controlplane.store import annotations as steering
from controlplane.store.authorisation import name_for_readers_of
from controlplane.store.installation import identity
from controlplane.store.models import Resource, Revision

NOT_OURS = f'exists and is not ours; to take it, annotate this resource {steering.ADOPT}: "true"'


def labels_for(owner: Resource) -> dict[str, str]:
    return {INSTALLATION_LABEL: identity().uid, OWNER_LABEL: str(owner.uid)}


def selector() -> str:
    return f"{INSTALLATION_LABEL}={identity().uid}"


def other_installation(live: Object) -> str | None:
    installation: str | None = dig(live, "metadata", "labels", INSTALLATION_LABEL)
    return None if installation == identity().uid else installation


def is_ours(item: InventoryItem, live: Object) -> bool:
    if other_installation(live):
        return False
    if item.uid and live["metadata"]["uid"] != item.uid:
        return False
    # A creation or an adoption that was never recorded counts only if its write arrived.
    return bool(item.uid and item.applied_manifest) or is_labelled_for(item.owner_id, live)


def is_labelled_for(owner: UUID, live: Object) -> bool:
    return bool(dig(live, "metadata", "labels", OWNER_LABEL) == str(owner))


def release_mark(owner: str, uid: str) -> str:
    """Lets the resource that released this very object take it back unasked. It cannot be forged or copied."""
    return identity().digest([owner, uid])


def was_released_by(lives: Lives, live: Object) -> bool:
    mark, uid = dig(live, "metadata", "annotations", RELEASED), live["metadata"]["uid"]
    return bool(mark) and any(mark == release_mark(life, uid) for life in lives.uids)


def was_made_for(lives: Lives, live: Object) -> bool:
    """Also if its owner is unknown here, as one is that came after the backup that the database was restored from."""
    labels = live["metadata"].get("labels", {})
    if labels.get(INSTALLATION_LABEL) == identity().uid:
        with suppress(ValueError):
            owner = UUID(labels.get(OWNER_LABEL, ""))
            return str(owner) in lives.uids or not Revision.objects.filter(resource_uid=owner).exists()
    return False


def owned_by(asker: Resource, owner: UUID) -> str:
    rivals = Resource.objects.select_related("cluster").only("group", "kind", "namespace", "name", "cluster")
    return f"is owned by {name_for_readers_of(asker, rivals.filter(pk=owner).first())}"


def obstacle_to_adoption(permission: str | None, live: Object, is_invited: bool) -> str | None:
    """Why the resource may not take an object that is in no one's inventory."""
    if permission == steering.TAKEOVER:
        return None
    if installation := other_installation(live):
        return (
            f"belongs to another controlplane installation ({installation}); a superuser can take it over "
            f'by annotating this resource {steering.ADOPT}: "{steering.TAKEOVER}"'
        )
    return None if permission == "true" or is_invited else NOT_OURS
