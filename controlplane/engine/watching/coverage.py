"""Which kinds are being watched, as a batch of passes found them when it began."""

from django.db import transaction

from controlplane import db
from controlplane.clusters.references import ObjectType
from controlplane.engine.models import Watch, longest_silence
from controlplane.store import wakeups

_KNOWN = """
    SELECT cluster_id, "group", kind, everything,
           coalesce(lease_until > now() AND problem = '' AND heard_at > now() - %(silence)s, false)
    FROM engine_watch
"""


class Coverage:
    def __init__(self) -> None:
        self._is_live = {row[:4]: row[4] for row in db.query(_KNOWN, {"silence": longest_silence()})}

    def is_live(self, cluster_id: int, object_type: ObjectType, everything: bool = False) -> bool:
        return bool(self._is_live.get((cluster_id, *object_type.group_kind, everything)))

    def ensure(self, cluster_id: int, object_type: ObjectType, everything: bool = False) -> None:
        if (key := (cluster_id, *object_type.group_kind, everything)) not in self._is_live:
            kind = {"group": object_type.group, "api_version": object_type.api_version, "kind": object_type.kind}
            Watch.objects.bulk_create(
                [Watch(cluster_id=cluster_id, everything=everything, **kind)], ignore_conflicts=True
            )
            transaction.on_commit(wakeups.wake_watchers)
            self._is_live[key] = False
