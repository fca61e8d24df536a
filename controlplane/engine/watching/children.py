"""Writes what a watch sees of our children into the inventory, and marks their owners due."""

from collections import defaultdict

import orjson

from controlplane import db
from controlplane.apply import quirks
from controlplane.clusters.following import Name
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.engine.inventory import orphans
from controlplane.engine.inventory.criteria import judge
from controlplane.engine.inventory.observed import failure_if_it_went_now, matters, observe, predicate_for, standing_of
from controlplane.engine.models import InventoryItem, Standing
from controlplane.engine.watching.recorder import IS_HELD, Recorder
from controlplane.engine.watching.redactors import redactors_for
from controlplane.queue import marking
from controlplane.queue.marking import Trigger

_OF_THE_KIND = 'cluster_id = %(cluster)s AND "group" = %(group)s AND kind = %(kind)s'
_IS_ITS_ROW = f"{_OF_THE_KIND} AND name = live.name AND namespace = live.namespace AND NOT is_stored"
_NEWS = f"""
    SELECT item.id, item.owner_id, live.namespace, live.name, item.criteria
    FROM jsonb_to_recordset(%(objects)s::jsonb) AS live(namespace text, name text, version text) LEFT JOIN LATERAL (
        SELECT * FROM engine_inventoryitem WHERE {_IS_ITS_ROW} LIMIT 1) AS item ON true
    WHERE live.version IS NULL OR live.version IS DISTINCT FROM item.observed ->> 'resourceVersion'
"""
_ITEMS = """
    SELECT item.id, item.owner_id, item.uid, item.observed, item.observations, item.last_failure,
           item.applied_fingerprint, item.criteria, item.scope, owner.group, owner.kind
    FROM engine_inventoryitem AS item JOIN store_resource AS owner ON owner.uid = item.owner_id
    WHERE item.id = ANY(%(ids)s)
"""
# A heal waits for this, so it is one statement. The locks come in their order, and the second one sees the row as it is
# then. The lease is checked before them: an absence that is out of date costs only the pass that confirms it.
_GONE = f"""
    found AS (
        SELECT item.* FROM jsonb_to_recordset(%(names)s::jsonb) AS live(namespace text, name text), LATERAL (
            SELECT id, owner_id FROM engine_inventoryitem WHERE {_IS_ITS_ROW} LIMIT 1) AS item
        WHERE {IS_HELD}
    ), locked AS MATERIALIZED (
        SELECT FROM store_work WHERE resource_id = ANY(ARRAY(SELECT owner_id FROM found))
        ORDER BY resource_id FOR NO KEY UPDATE
    ), latest AS MATERIALIZED (
        SELECT id, owner_id, scope, uid <> '' AND observed IS NOT NULL AS matters FROM engine_inventoryitem
        WHERE id = ANY(ARRAY(SELECT id FROM found)) AND (SELECT count(*) FROM locked) > 0 FOR NO KEY UPDATE
    ), absent AS (
        UPDATE engine_inventoryitem SET observed = NULL, observations = observations + 1, standing = '{Standing.STALE}'
        WHERE id = ANY(ARRAY(SELECT id FROM latest))
    ), due(resource, key) AS (SELECT owner_id, scope FROM latest WHERE matters)
"""
_EXPECTED = """
    SELECT namespace, name FROM engine_inventoryitem WHERE {0} AND NOT is_stored
    UNION ALL SELECT namespace, name FROM engine_orphan WHERE {0}
""".format(f"{_OF_THE_KIND} AND %(namespace)s IN ('', namespace)")


class ChildRecorder(Recorder):
    _endings: dict[Name, Object] = {}

    def left(self, objects: dict[Name, Object]) -> None:
        """An object that removes itself is not made again, so how it ended is all that will be known of it."""
        self._endings = {
            name: live for name, live in objects.items() if quirks.removes_itself(ObjectRef.of(live), live)
        }

    def _expected(self) -> set[Name]:
        return set(db.query(_EXPECTED, {"namespace": ""} | self._kind))

    def _record(self, objects: dict[Name, Object | None]) -> None:
        # They are of these events alone. A later list may miss another object of the same name.
        endings, self._endings = self._endings, {}
        gone = {name: live for name, live in objects.items() if not (live or name in endings)}
        if gone:
            names = db.as_json([{"namespace": namespace, "name": name} for namespace, name in gone])
            marking.mark_selected(_GONE, self._kind | self._fence | {"names": names}, Trigger.CHILD)
            orphans.record(self._watch, gone)
        if rest := {name: live for name, live in objects.items() if name not in gone}:
            self._observe(rest, endings)

    def _observe(self, objects: dict[Name, Object | None], endings: dict[Name, Object]) -> None:
        versions = [
            {"namespace": namespace, "name": name, "version": live and live["metadata"]["resourceVersion"]}
            for (namespace, name), live in objects.items()
        ]
        found = db.query(_NEWS, self._kind | {"objects": db.as_json(versions)})
        orphans.record(self._watch, {row[2:4]: objects[row[2:4]] for row in found if row[0] is None})
        news = {row[0]: row[1] for row in found if row[0] is not None}
        if not news:
            return
        names = {row[0]: row[2:4] for row in found if row[0] in news}
        criteria = {row[0]: orjson.loads(row[4]) for row in found if row[0] in news}
        secrets = redactors_for(set(news.values()))
        observations = {
            key: observe(live, secrets[owner], criteria[key])
            for key, owner in news.items()
            if (live := objects[names[key]])
        }
        with self._locking(set(news.values())):
            due, rows = defaultdict(set), []
            for key, owner, uid, stored, count, failure, *rest in db.query(_ITEMS, {"ids": list(names)}):
                fingerprint, judged_by, scope, *owners_kind = rest
                observed, when = observations.get(key), predicate_for(owners_kind, self._watch.type)
                # Without a uid it is being created, and that pass or its retry will find what we store.
                if uid and matters(stored and orjson.loads(stored), observed, when):
                    due[owner].add(scope)
                if observed:
                    failure = failure_if_it_went_now(observed, failure)
                elif last := endings.get(names[key]):
                    failure = secrets[owner].message(_failure_at_the_end(last, criteria[key]))
                standing = standing_of(self._watch.type, observed, uid, fingerprint, orjson.loads(judged_by))
                # Counted even for an object that is still absent: a running pass may have made it meanwhile.
                state = {"observed": observed, "observations": count + 1, "standing": standing}
                rows.append({"id": key, "last_failure": failure, **state})
            db.update(InventoryItem, rows)
            marking.mark_keys_due(due, Trigger.CHILD)


def _failure_at_the_end(live: Object, criteria: Object) -> str:
    health, message = judge(live | {"metadata": live["metadata"] | {"deletionTimestamp": None}}, criteria)
    return {"Current": "", "Failed": message}.get(health, "it was deleted before it finished")
