"""Which kinds are being watched and where, as a batch of passes found them when it began."""

import time

from django.db import transaction

from controlplane import db
from controlplane.clusters.references import ObjectType
from controlplane.engine.models import IS_HEARD, Watch
from controlplane.queue import wakeups

_COVERED = f"CASE WHEN {IS_HEARD} THEN coalesce(namespaces, CASE WHEN problem = '' THEN ARRAY[''] END) END"
# A watch that has opened since the batch began says nothing for what the batch has loaded.
_KNOWN = f"""
    SELECT "group", kind, everything,
           CASE WHEN heard_at <= statement_timestamp() - %(age)s * interval '1s' THEN {_COVERED} END
    FROM engine_watch WHERE cluster_id = %(cluster)s
"""
# Of an inventory row called `item`.
CHILD_IS_WATCHED = f"""EXISTS (
    SELECT FROM engine_watch WHERE (cluster_id, "group", kind) = (item.cluster_id, item."group", item.kind)
    AND NOT everything AND {_COVERED} && ARRAY['', item.namespace])"""

_Kinds = dict[tuple[str, str, bool], set[str]]


class Coverage:
    def __init__(self, *cluster_ids: int) -> None:
        """These clusters are read now, and any other when it is first asked about."""
        self._began = time.monotonic()
        self._clusters = {cluster_id: self._read(cluster_id) for cluster_id in cluster_ids}

    def namespaces(self, cluster_id: int, object_type: ObjectType, everything: bool) -> set[str]:
        """Where stored state can be trusted. The empty namespace stands for the whole cluster."""
        return self._of(cluster_id).get((*object_type.group_kind, everything), set())

    def is_live(self, cluster_id: int, object_type: ObjectType, namespace: str, everything: bool = False) -> bool:
        covered = self.namespaces(cluster_id, object_type, everything)
        return "" in covered or namespace in covered

    def ensure(self, cluster_id: int, object_type: ObjectType, everything: bool = False) -> None:
        if (key := (*object_type.group_kind, everything)) not in self._of(cluster_id):
            kind = {"group": object_type.group, "api_version": object_type.api_version, "kind": object_type.kind}
            Watch.objects.bulk_create(
                [Watch(cluster_id=cluster_id, everything=everything, **kind)], ignore_conflicts=True
            )
            transaction.on_commit(wakeups.wake_watchers)
            self._clusters[cluster_id][key] = set()

    def _of(self, cluster_id: int) -> _Kinds:
        if cluster_id not in self._clusters:
            self._clusters[cluster_id] = self._read(cluster_id)
            # A request to that cluster may follow.
            db.release_connection()
        return self._clusters[cluster_id]

    def _read(self, cluster_id: int) -> _Kinds:
        rows = db.query(_KNOWN, {"cluster": cluster_id, "age": time.monotonic() - self._began})
        return {row[:3]: set(row[3] or ()) for row in rows}


def is_any_opening() -> bool:
    return bool(db.query(f"SELECT 1 FROM engine_watch WHERE problem = '' AND NOT {IS_HEARD} LIMIT 1"))
