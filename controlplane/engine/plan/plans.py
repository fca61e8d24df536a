"""What a change would do to the cluster: the real write path, rolled back, then real passes as dry runs."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from controlplane.accounts.access import Scope
from controlplane.accounts.models import Role
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.db import release_connection
from controlplane.diffing.plans import UNCHECKED
from controlplane.documents import withholding
from controlplane.documents.values import Object
from controlplane.engine.inventory import orphans
from controlplane.engine.inventory.coverage import Coverage
from controlplane.engine.inventory.items import Inventory
from controlplane.engine.inventory.references import WatchedReferences
from controlplane.engine.plan import entries
from controlplane.engine.plan.withheld import StoredObjects, WithholdingWriter, forget_earlier_digests
from controlplane.engine.reconcile import dependencies, passes
from controlplane.engine.reconcile.change_sets import subject_of
from controlplane.engine.reconcile.foresight import Foresight
from controlplane.engine.reconcile.results import Result
from controlplane.engine.reconcile.subjects import Subject, open_subject
from controlplane.engine.sources.previews import Previews
from controlplane.engine.sources.refs import at_ref
from controlplane.engine.sources.starting import FetcherFor
from controlplane.engine.writers import DryRunWriter
from controlplane.kinds.context import Parent
from controlplane.kinds.signals import Stall
from controlplane.store.annotations import ADOPT
from controlplane.store.errors import BadRequest, Forbidden, NotFound
from controlplane.store.models import Resource
from controlplane.store.origins import Origin
from controlplane.store.revisions import Author
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved, changes

# A resource that was saved a moment ago, paused, is still being provided for.
PROVISION_SECONDS = 3


@dataclass(frozen=True)
class _Rehearsal:
    saved: str
    subject: Subject
    held_back: Result | None


def plan(
    author: Author,
    change: Callable[[Changes], Sequence[Saved]],
    looks_again: bool = False,
    fetcher_for: FetcherFor | None = None,
) -> list[Object]:
    """One entry for each resource that the change saves or deletes. A source is rendered if the change edits it."""
    if not author.access.is_planning:
        with suppress(Forbidden):
            return _plan(author, change, Previews(looks_again, fetcher_for))
    with withholding.secrets(withheld=True):
        return _plan(replace(author, access=author.access.for_planning()), change, Previews(looks_again, fetcher_for))


def _plan(author: Author, change: Callable[[Changes], Sequence[Saved]], previews: Previews) -> list[Object]:
    while True:
        with changes(author, dry_run=True) as batch:
            saved = change(batch)
            # Sealed values and transfers exist only inside the transaction, which waits on no network.
            if not previews.are_missing_for(saved):
                saved = [previews.save(batch, one) for one in saved]
                batch.finish()
                rehearsals = list(map(_prepare, saved))
                break
        previews.render(lambda look, is_new: _rights_for(look.resource, look.parent, is_new, author)[1])
    foreseen = Foresight()
    planned = [_rehearse(rehearsal, foreseen, author, previews) for rehearsal in rehearsals]
    _mark_rivalries(planned)
    return planned


def plan_stored(author: Author, target: Target, ref: str = "") -> list[Object]:
    """What the next pass would do as things stand, were nothing paused; or with its source at another ref."""

    def change(batch: Changes) -> list[Saved]:
        resource = batch.lock(target)
        if not ref:
            return [Saved(resource, "unchanged")]
        return [batch.patch(target, at_ref(resource, ref))]

    return plan(author, change, looks_again=bool(ref))


def plan_cluster(author: Author, cluster: Cluster) -> list[Object]:
    """The same for each resource that the author may plan, leaving out those that would do nothing."""
    planned: list[Object] = []
    rows = cluster.resources.filter(author.access.resources()).defer("spec", "status", "memory")
    for resource in rows.order_by("kind", "namespace", "name"):
        try:
            planned += plan_stored(author, Target.of(resource))
        except (Forbidden, NotFound):
            continue
        except BadRequest as refusal:
            planned.append(entries.entry(resource, "unchanged", str(refusal)))
    if author.access.allows(Scope(Role.EDIT, cluster.name)) and not (cluster.is_down or cluster.is_fleet):
        planned.append(_orphans_entry(cluster, planned))
    return [entry for entry in planned if entry["changes"] or entry["error"]]


def _orphans_entry(cluster: Cluster, planned: Sequence[Object]) -> Object:
    """After a restore, these are what was made since the backup."""
    entry: Object = {"apiVersion": "controlplane.internal/v1", "kind": "Cluster", "namespace": "", "name": cluster.name}
    entry |= {"result": "unchanged", "error": "", "notes": [], "changes": []}
    named = {ObjectRef.of(change | {"metadata": change}).key for entry in planned for change in entry["changes"]}
    try:
        refs = [ref for ref in orphans.search(cluster) if ref.key not in named]
    except ClusterError as error:
        return entry | {"error": f"Cannot look for objects that no resource holds: {error}"}
    found = [{"action": "orphan", **subject_of(ref), "message": f"{ref} {orphans.ADVICE}"} for ref in refs]
    return entry | {"changes": found}


def _prepare(saved: Saved) -> _Rehearsal:
    # Nothing of the input is in a resource that stays as it is stored, so its pass can confirm no guess.
    with withholding.secrets(withheld=withholding.is_on() and saved.result != "unchanged"):
        if withholding.is_on():
            return _opened(saved, WithholdingWriter(saved.resource))
        return _opened(saved, DryRunWriter(creates_blindly=ADOPT not in saved.resource.annotations))


def _opened(saved: Saved, writer: DryRunWriter) -> _Rehearsal:
    resource, coverage = saved.resource, Coverage()
    if resource.provider is None:
        raise BadRequest(f"No installed plug-in serves {resource.kind}, so there is no plan.")
    inventory = Inventory(resource, writer, resource.inventory.order_by("pk"), coverage)
    try:
        subject = open_subject(resource, writer, inventory, WatchedReferences(resource, writer, [], coverage))
    except Stall as stall:
        raise BadRequest(str(stall)) from None
    # Asked now, since what these read is about to be rolled back.
    subject.secrets.recall()
    _ = subject.lives.uids, subject.generations.rollbacks
    chosen = [pair for pair in dependencies.needed_by([resource])[resource.pk] if not pair[0].provided]
    return _Rehearsal("deleted" if resource.deleted_at else saved.result, subject, dependencies.unmet(resource, chosen))


def _rights_for(resource: Resource, parent: Parent[Any], is_new: bool, author: Author) -> tuple[bool, bool]:
    """Whether the resource has its own rights yet, and whether to act with those."""
    deadline, acts_as = time.monotonic() + PROVISION_SECONDS, resource.provider and resource.provider.acts_as
    while not (has_rights := not acts_as or dependencies.is_provided_for(resource, parent)):
        # Not for a Fleet's members, whose waits would add up.
        if is_new or author.through or resource.cluster.paused or time.monotonic() > deadline:
            break
        release_connection()
        time.sleep(0.1)
    # Whoever may save anything in the cluster learns nothing new through the installation's rights.
    return has_rights, has_rights or not author.access.allows(Scope(Role.EDIT, resource.cluster.name))


def _rehearse(rehearsal: _Rehearsal, foreseen: Foresight, author: Author, previews: Previews) -> Object:
    subject, resource = rehearsal.subject, rehearsal.subject.resource
    failure, lacked = previews.failure_of(resource), previews.lacked_by(resource)
    unchecked = {UNCHECKED: f"for the role plan, it is rendered without {', '.join(lacked)}"} if lacked else {}
    if failure and lacked:
        return entries.entry(resource, rehearsal.saved, "", [f"That render fails: {failure}"]) | unchecked
    if failure:
        return entries.entry(resource, rehearsal.saved, failure)
    if isinstance(subject.writer, WithholdingWriter):
        (stored := StoredObjects(subject)).blank_guesses()
        forget_earlier_digests(subject)
        entry = stored.completed(_entry_for(rehearsal, foreseen, author))
    else:
        with withholding.secrets(withheld=False):
            entry = _entry_for(rehearsal, foreseen, author)
    if origin := Origin.of(resource):
        # A commit's subject may quote a secret value, which is then not known.
        entry["source"] = origin.for_history()["shown"] if withholding.is_on() else origin.shown.to_document()
    return entry | unchecked


def _entry_for(rehearsal: _Rehearsal, foreseen: Foresight, author: Author) -> Object:
    subject, resource = rehearsal.subject, rehearsal.subject.resource
    if planner := subject.provider.planner:
        return entries.entry(resource, rehearsal.saved, "") | planner(subject, author)
    has_rights, impersonates = _rights_for(resource, subject.parent, rehearsal.saved == "created", author)
    report = passes.run(subject, rehearsal.held_back, foreseen, impersonates)
    return entries.for_report(resource, rehearsal.saved, report, rehearsal.held_back, has_rights)


def _mark_rivalries(planned: list[Object]) -> None:
    """Two resources of one plan that would both take the same object."""
    takers: dict[tuple[str, ...], str] = {}
    for entry in planned:
        taker = f"{entry['kind']} {entry['name']}"
        for change in (change for change in entry["changes"] if change["action"] in ("create", "adopt")):
            key = tuple(change.get(part, "") for part in ("cluster", "apiVersion", "kind", "namespace", "name"))
            if takers.setdefault(key, taker) != taker:
                change |= {
                    "action": "conflict",
                    "message": f"{change['kind']} {change['name']} is also in {takers[key]}",
                }
