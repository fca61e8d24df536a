"""Which kinds are being watched, as a batch of passes found them when it began."""

from django.db import transaction

from controlplane.clusters.references import ObjectType
from controlplane.engine.models import Watch
from controlplane.store import wakeups


class Coverage:
    def __init__(self) -> None:
        self._live = set(Watch.objects.live().values_list("cluster", "group", "kind", "everything"))

    def is_live(self, cluster_id: int, object_type: ObjectType, everything: bool = False) -> bool:
        return (cluster_id, *object_type.group_kind, everything) in self._live

    def ensure(self, cluster_id: int, object_type: ObjectType, everything: bool = False) -> None:
        if not self.is_live(cluster_id, object_type, everything):
            kind = {
                "group": object_type.group,
                "api_version": object_type.api_version,
                "kind": object_type.kind,
            }
            watch = Watch(cluster_id=cluster_id, everything=everything, **kind)
            Watch.objects.bulk_create([watch], ignore_conflicts=True)
            transaction.on_commit(wakeups.wake_watchers)
