"""Whose an object is. Labels find our children; the inventory and the uid decide."""

from controlplane.documents.values import Object, dig
from controlplane.engine.models import InventoryItem
from controlplane.store import annotations as steering
from controlplane.store.installation import identity
from controlplane.store.models import Resource

INSTALLATION_LABEL = f"{steering.PREFIX}installation"
OWNER_LABEL = f"{steering.PREFIX}owner"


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
    if item.uid:
        return bool(live["metadata"]["uid"] == item.uid)
    # We were creating it and did not live to record the uid.
    return bool(dig(live, "metadata", "labels", OWNER_LABEL) == str(item.owner_id))


def obstacle_to_adoption(adopter: Resource, live: Object) -> str | None:
    """Why the resource may not take an object that is in no one's inventory."""
    permission = adopter.annotations.get(steering.ADOPT)
    if permission == steering.TAKEOVER:
        return None
    if installation := other_installation(live):
        return (
            f"belongs to another controlplane installation ({installation}); a superuser can take it over "
            f'by annotating this resource {steering.ADOPT}: "{steering.TAKEOVER}"'
        )
    if permission != "true":
        return f'exists and is not ours; to take it, annotate this resource {steering.ADOPT}: "true"'
    return None
