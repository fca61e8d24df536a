"""For a resource of no cluster, whose children are resources: each child's own plan, for several clusters at once."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace

from django.db import transaction

from controlplane.accounts.models import Role
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.db import release_connection
from controlplane.documents.values import Object
from controlplane.engine.inventory import ownership, transfers
from controlplane.engine.inventory.lineage import Lives
from controlplane.engine.plan import plans
from controlplane.engine.reconcile import stored
from controlplane.engine.reconcile.subjects import Subject
from controlplane.engine.sources.starting import FetcherFor, fetchers_among
from controlplane.repositories.models import Repository
from controlplane.store import authorisation, representation, rows
from controlplane.store.admission import IMMUTABLE, Provenance
from controlplane.store.annotations import ADOPT, TAKEOVER
from controlplane.store.errors import Invalid, NotFound, Refusal
from controlplane.store.models import Resource
from controlplane.store.revisions import Author, diff_between
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved

# Half of a process's database connections, though each is held only between two requests to a cluster.
CLUSTERS_AT_ONCE = 8
UNASKED = "its cluster cannot be asked"
_ACTIONS = {"created": "create", "configured": "change", "unchanged": "none"}
_OF_A_PLAN = ("error", "notes", "changes", "operation", "stages", "source", "unchecked", "waves", "groups")


@dataclass(frozen=True)
class Wanted:
    ref: ObjectRef
    # None for a child that is to be deleted.
    manifest: Object | None
    rolls_back_to: int = 0
    provenance: Provenance | None = None


@dataclass(frozen=True)
class _Written:
    outcome: Object
    # Only if a pass would follow.
    saved: Saved | None = None
    before: Object | None = None


def outcome(action: str, error: str = "", notes: Sequence[str] = ()) -> Object:
    """What becomes of a child. The action is one of a plan's, or `none`."""
    return {"action": action, "error": error, "notes": [*notes], "changes": []}


def plan_each(owner: Subject, author: Author, children: Sequence[Wanted]) -> dict[ObjectRef, Object]:
    """The outcome of each, with the fields of its own plan. One that is refused spoils no other's."""
    by_cluster: dict[str, list[Wanted]] = defaultdict(list)
    for child in children:
        by_cluster[child.ref.cluster or owner.resource.cluster.name].append(child)
    clusters = Cluster.with_fleet.in_bulk(by_cluster, field_name="name")
    planner = _Planner(
        owner, replace(author, through=owner.resource.pk), fetchers_among(list(Repository.objects.all()))
    )
    release_connection()
    with ThreadPoolExecutor(CLUSTERS_AT_ONCE, "plan") as pool:
        jobs = [
            pool.submit(copy_context().run, planner.plan, clusters.get(name), some) for name, some in by_cluster.items()
        ]
    hide = owner.secrets.redactor.hide
    return {ref: one | {"error": hide(one["error"])} for job in jobs for ref, one in job.result().items()}


def obstacle_to_adoption(owner: Resource, lives: Lives, row: Resource) -> str:
    """Why the owner may not take a resource that is not its own, if so."""
    if row.owner_id and Resource.objects.filter(pk=row.owner_id).exists():
        return ownership.owned_by(owner, row.owner_id)
    may_adopt = owner.annotations.get(ADOPT) in ("true", TAKEOVER)
    return "" if may_adopt or str(row.released_by) in lives.uids else ownership.NOT_OURS


@dataclass(frozen=True)
class _Planner:
    owner: Subject
    author: Author
    # Shared, so that a repository is asked once for all clusters.
    fetcher_for: FetcherFor

    def plan(self, cluster: Cluster | None, children: list[Wanted]) -> dict[ObjectRef, Object]:
        written: dict[ObjectRef, _Written] = {}

        def change(batch: Changes) -> list[Saved]:
            if cluster is None:
                raise NotFound(f"no cluster is registered as {children[0].ref.cluster!r}")
            for child in sorted(children, key=lambda child: child.ref.key):
                try:
                    with transaction.atomic():
                        written[child.ref] = self._write(batch, cluster, child)
                except Refusal as refusal:
                    written[child.ref] = _Written(outcome("error", str(refusal)))
            saved = [one.saved for one in written.values() if one.saved]
            transfers.move_between(batch, [one.resource for one in saved])
            return saved

        try:
            entries = iter(plans.plan(self.author, change, fetcher_for=self.fetcher_for))
            return {ref: _with_plan(one, next(entries)) if one.saved else one.outcome for ref, one in written.items()}
        except Refusal as refusal:
            return {child.ref: outcome("error", str(refusal)) for child in children}
        finally:
            release_connection()

    def _write(self, batch: Changes, cluster: Cluster, child: Wanted) -> _Written:
        target = Target(cluster, child.ref.type.group, child.ref.type.kind, child.ref.namespace, child.ref.name)
        authorisation.require(self.author, Role.EDIT, target)
        row = rows.lock_named(target)
        is_ours = row is not None and row.owner_id == self.owner.resource.pk
        if child.manifest is None:
            return self._remove(batch, row) if row and is_ours else _Written(outcome("none"))
        if row and row.deleted_at:
            return _Written(outcome("create", notes=["It waits: an earlier resource of this name is being deleted"]))
        if row and not is_ours and (obstacle := obstacle_to_adoption(self.owner.resource, self.owner.lives, row)):
            return _Written(outcome("conflict", f"{target} {obstacle}"))
        try:
            saved = stored.save(batch, target, child.manifest, child.rolls_back_to, child.provenance)
        except Invalid as invalid:
            if not (row and is_ours and all(cause.reason == IMMUTABLE for cause in invalid.causes)):
                raise
            return self._replace(batch, row)
        action = "adopt" if row and not is_ours else _ACTIONS[saved.result]
        before = representation.manifest(row) if row else None
        return _Written(outcome(action), None if saved.result == "unchanged" else saved, before)

    def _remove(self, batch: Changes, row: Resource) -> _Written:
        if reason := self.owner.prune_policy.mark_to_keep(representation.manifest(row)["metadata"]):
            return _Written(outcome("keep", notes=[f"It is kept, because {reason}."]))
        return _Written(outcome("delete"), Saved(batch.delete(Target.of(row)), "configured"))

    def _replace(self, batch: Changes, row: Resource) -> _Written:
        if mark := self.owner.prune_policy.any_mark(representation.manifest(row)["metadata"]):
            return _Written(outcome("error", f"{row}: its spec cannot change, and it is not replaced, because {mark}"))
        note = "Its spec cannot change, so it is deleted, as shown here, and then created again."
        return _Written(outcome("replace", notes=[note]), Saved(batch.delete(Target.of(row)), "configured"))


def _with_plan(written: _Written, entry: Object) -> Object:
    assert written.saved
    resource, found = written.saved.resource, {key: entry[key] for key in _OF_A_PLAN if key in entry}
    found["notes"] = [*written.outcome["notes"], *entry["notes"]]
    if resource.cluster.is_down:
        # That is no fault of the change, which waits for the cluster.
        found |= {"error": "", "unchecked": UNASKED}
    if written.before and not entry["changes"]:
        found["diff"] = diff_between(written.before, representation.manifest(resource))
    return written.outcome | found
