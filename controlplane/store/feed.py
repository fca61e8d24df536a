"""The change feed behind `resourceVersion`. All of a process's watches share one poll of it."""

import threading
import time
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from uuid import UUID, uuid4

import orjson
from django.db.models import Max, Min
from django.db.models.functions import Now

from controlplane.clusters.models import Cluster
from controlplane.db import query, release_connection
from controlplane.documents.values import Object
from controlplane.store.errors import Expired
from controlplane.store.models import CONTENT, FeedEntry, Resource

KEPT = timedelta(minutes=15)
POLL_SECONDS = 0.05
PAGE = 500
# The one that the trigger takes to give out a version.
_VERSION_LOCK = 1717921124
_COLUMNS = ("group", "version", "kind", "namespace", "name", "labels", "finalizers", "status", "state", "generation")
_CONTENT = """
    SELECT CASE WHEN origin IS NULL THEN packed_content ELSE packed_content #- '{spec,objects}' END
    FROM store_revision WHERE resource_uid = %(uid)s AND number = %(number)s
"""


def latest_version() -> int:
    version: int = FeedEntry.objects.aggregate(latest=Max("version", default=0))["latest"]
    return version


def learn_versions(resources: Sequence[Resource]) -> None:
    """After the commit, give each the version that its revision got."""
    if resources:
        firsts = query(
            """SELECT resource_uid, revision, min(version) FROM store_change
               WHERE resource_uid = ANY(%(uids)s) GROUP BY resource_uid, revision""",
            {"uids": [resource.pk for resource in resources]},
        )
        versions = {(uid, revision): first for uid, revision, first in firsts}
        for resource in resources:
            resource.resource_version = versions.get((resource.pk, resource.revision), resource.resource_version)


def forget_old() -> None:
    """The last one stays, since the next version follows from it."""
    old = FeedEntry.objects.filter(time__lt=Now() - KEPT).aggregate(last=Max("version", default=0))["last"]
    FeedEntry.objects.filter(version__lte=min(old, latest_version() - 1)).delete()


def forget_through(resources: Collection[UUID]) -> None:
    """Up to their last change, since the feed has no gaps. Other commits wait for this one, so call it last."""
    query("SELECT pg_advisory_xact_lock(%(key)s)", {"key": _VERSION_LOCK})
    if last := FeedEntry.objects.filter(resource_uid__in=resources).aggregate(last=Max("version"))["last"]:
        FeedEntry.objects.create(
            version=latest_version() + 1, type="BOOKMARK", resource_uid=uuid4(), revision=0, row={}
        )
        FeedEntry.objects.filter(version__lte=last).delete()


@lru_cache(maxsize=16)
def _content(uid: UUID, revision: int) -> Object:
    """Without rendered objects, which no watch shows."""
    [(text,)] = query(_CONTENT, {"uid": uid, "number": revision})
    content: Object = orjson.loads(text)
    CONTENT.unpack([content])
    return content


def resource_after(change: FeedEntry) -> Resource:
    """An unsaved copy of the resource as the change left it."""
    row, content = change.row, _content(change.resource_uid, change.revision)
    if not content:
        # It was erased while the watch held the change.
        raise _expired(change.version)
    return Resource(
        uid=change.resource_uid,
        cluster=Cluster(name=row["cluster"]),
        resource_version=change.version,
        annotations=content["metadata"].get("annotations", {}),
        spec=content["spec"],
        created_at=datetime.fromisoformat(row["created_at"]),
        deleted_at=row["deleted_at"] and datetime.fromisoformat(row["deleted_at"]),
        **{column: row[column] for column in _COLUMNS},
    )


def require_known(version: int) -> None:
    span = FeedEntry.objects.aggregate(first=Min("version", default=1), last=Max("version", default=0))
    if not span["first"] - 1 <= version <= span["last"]:
        raise _expired(version)


def _expired(version: int) -> Expired:
    return Expired(f"too old resource version: {version}; list again and watch from there")


def _read(version: int) -> list[FeedEntry]:
    try:
        changes = list(FeedEntry.objects.filter(version__gt=version).order_by("version")[:PAGE])
    finally:
        release_connection()
    if changes and changes[0].version != version + 1:
        raise _expired(version)
    return changes


class _Tail:
    """The latest changes, for those who are up to date. Whoever finds it stale polls for all."""

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._is_polled = False
        self._end = -1
        self._recent: list[FeedEntry] = []

    def after(self, version: int, seconds: float) -> list[FeedEntry]:
        """The next changes in order; none if the time passes first."""
        deadline = time.monotonic() + seconds
        with self._turn:
            while version == self._end and self._is_polled and (left := deadline - time.monotonic()) > 0:
                self._turn.wait(left)
            if 0 < self._end - version <= len(self._recent):
                return self._recent[version - self._end :]
            if version == self._end and self._is_polled:
                return []
            takes_turn = version >= self._end and not self._is_polled
            if takes_turn:
                self._recent = self._recent if version == self._end else []
                self._is_polled, self._end = True, version
        if takes_turn:
            return self._poll(version, deadline)
        # Far behind the others, or a moment ahead of them.
        if not (changes := _read(version)):
            time.sleep(POLL_SECONDS)
        return changes

    def _poll(self, version: int, deadline: float) -> list[FeedEntry]:
        changes: list[FeedEntry] = []
        try:
            while not changes and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
                changes = _read(version)
            return changes
        finally:
            with self._turn:
                self._recent, self._end = [*self._recent, *changes][-2 * PAGE :], version + len(changes)
                self._is_polled = False
                self._turn.notify_all()


tail = _Tail()
