"""What a Fleet reads of clusters and of its members: a narrow row for each, whatever its size."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

import orjson

from controlplane.clusters.models import FLEET, Reachability
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.db import query
from controlplane.documents.values import Object
from controlplane.store.annotations import PAUSED

_CLUSTERS = "SELECT name, labels::text, health, health_message, paused FROM clusters_cluster WHERE name <> %(fleet)s"
_MEMBERS = """
    SELECT uid::text, cluster.name, "group" || '/' || version, kind, namespace, member.name,
        status -> 'conditions' -> 0, generation, revision, state, deleted_at IS NOT NULL,
        origin -> 'obstacle' ->> 'reason', state = 'Paused' OR annotations ? %(paused)s
    FROM store_resource AS member JOIN clusters_cluster AS cluster ON cluster.id = cluster_id WHERE owner_id = %(owner)s
"""
_WORKLOADS = """
    SELECT owner_id::text, coalesce(sum((observed ->> 'generation')::bigint), 0)::bigint FROM engine_inventoryitem
    WHERE owner_id = ANY(%(owners)s::uuid[]) AND "group" = 'apps' AND kind IN ('Deployment', 'StatefulSet') GROUP BY 1
"""


@dataclass(frozen=True)
class ClusterRow:
    labels: dict[str, str]
    # Why nothing reaches it, if so.
    obstacle: str


@dataclass(frozen=True)
class MemberRow:
    uid: str
    ref: ObjectRef
    ready: Object
    generation: int
    revision: int
    state: str
    is_going: bool
    # The reason, if its source gives no objects.
    source_problem: str | None
    is_paused: bool

    @property
    def is_ready(self) -> bool:
        return (self.ready["status"], self.ready["observedGeneration"]) == ("True", self.generation)

    @property
    def message(self) -> str:
        return (
            self.ready["message"] if self.ready["observedGeneration"] == self.generation else "it has yet to apply this"
        )

    @property
    def ready_since(self) -> float:
        return datetime.fromisoformat(self.ready["lastTransitionTime"]).timestamp()


def clusters() -> dict[str, ClusterRow]:
    found = {}
    for name, labels, health, message, paused in query(_CLUSTERS, {"fleet": FLEET}):
        is_down = health in (Reachability.UNREACHABLE, Reachability.UNAUTHORIZED)
        obstacle = (
            f"the cluster is paused: {paused}" if paused else f"the cluster is {health.lower()}: {message}" * is_down
        )
        found[name] = ClusterRow(orjson.loads(labels), obstacle)
    return found


def members_of(fleet: UUID | str) -> list[MemberRow]:
    members = []
    for uid, cluster, version, kind, namespace, name, ready, *facts in query(
        _MEMBERS, {"owner": fleet, "paused": PAUSED}
    ):
        ref = ObjectRef(ObjectType(version, kind), namespace, name, cluster)
        members.append(MemberRow(uid, ref, orjson.loads(ready), *facts))
    return members


def scaling_marks(members: list[str]) -> dict[str, int]:
    """By uid. A member's moves when someone changes the spec of one of its workloads, as an autoscaler does."""
    return dict.fromkeys(members, 0) | dict(query(_WORKLOADS, {"owners": members}))
