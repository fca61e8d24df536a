"""What we keep of a live object: enough to judge it, and none of its content."""

from typing import TypedDict

from controlplane.documents.values import Object, storable
from controlplane.engine import kstatus, managed_fields
from controlplane.kinds.context import HealthState
from controlplane.store.installation import identity


class Sighting(TypedDict):
    uid: str
    resourceVersion: str
    fingerprint: str
    health: HealthState
    message: str
    status: Object


def sighting_of(live: Object) -> Sighting:
    health, message = kstatus.health_of(live)
    status = live.get("status")
    return {
        "uid": live["metadata"]["uid"],
        "resourceVersion": live["metadata"]["resourceVersion"],
        "fingerprint": identity().digest(managed_fields.our_fields(live)),
        "health": health,
        "message": storable(message),
        "status": storable(status) if isinstance(status, dict) else {},
    }


def matters(before: Sighting | None, after: Sighting | None) -> bool:
    """Whether a pass could come to another result. A new resourceVersion alone does not count."""
    if before is None or after is None:
        return before is not after
    return {**before, "resourceVersion": ""} != {**after, "resourceVersion": ""}
