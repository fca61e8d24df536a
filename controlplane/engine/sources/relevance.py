"""Whether a commit changes anything that the children of a resource read."""

from collections.abc import Mapping
from uuid import UUID

import orjson

from controlplane import db
from controlplane.clusters.references import ObjectRef
from controlplane.kinds.followed import Followed
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.store.origins import Origin

# The last column is what a child held before it was taken back.
_CHILDREN = """
    SELECT cluster.name, (packed_spec -> 'source')::text, child.origin::text, (
        SELECT undone.origin::text FROM store_revision AS undone
        JOIN store_revision AS last ON last.resource_uid = child.uid AND last.number = child.revision
        WHERE undone.resource_uid = child.uid AND undone.number = child.revision - 1 AND last.operation = 'rollback')
    FROM store_resource AS child JOIN clusters_cluster AS cluster ON cluster.id = cluster_id
    WHERE owner_id = %(owner)s AND child.origin IS NOT NULL AND deleted_at IS NULL AND cluster.name = ANY(%(clusters)s)
"""


def matters(
    fetcher: Fetcher, url: str, former: str, newest: str, owner: UUID, children: Mapping[ObjectRef, Followed]
) -> bool:
    """A child that has yet to render may turn out to read more, so ask again at each poll."""
    reads = _reads(owner, {ref.cluster: one for ref, one in children.items()}, former)
    db.release_connection()
    if reads is None:
        return True
    now = fetcher.snapshot(url, newest).fingerprint(reads)
    try:
        return fetcher.snapshot(url, former).fingerprint(reads) != now
    except SourceError as error:
        # A force push took it away, which is a change.
        if error.reason == Reason.NOT_FOUND:
            return True
        raise


def _reads(owner: UUID, wanted: Mapping[str, Followed], commit: str) -> set[str] | None:
    """None after a render that failed, since any file may be the one that mends it."""
    reads, unproven = set[str](), dict(wanted)
    for cluster, source, *stored in db.query(_CHILDREN, {"owner": owner, "clusters": list(wanted)}):
        now, *undone = (Origin.from_document(orjson.loads(one)) for one in stored if one)
        has_failed = now.obstacle and now.obstacle.is_failure and not now.is_current
        if has_failed or not all(one.is_current for one in undone):
            return None
        reads.update(path for one in (now, *undone) for path in one.inputs.reads)
        held = Followed.of(orjson.loads(source))
        if now.is_current and now.commit == commit and held and held.paths == wanted[cluster].paths:
            unproven.pop(cluster, None)
    return reads.union(*(one.paths for one in unproven.values()))
