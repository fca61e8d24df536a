"""Erasing what was saved by mistake: from revisions, runs, events and the change feed."""

from dataclasses import dataclass
from itertools import chain

from django.db.models import Max, Min, QuerySet
from pydantic import Field

from controlplane.administration import audit
from controlplane.documents.values import Object, dig
from controlplane.engine.models import Event, Run
from controlplane.kinds.schema import Model
from controlplane.kinds.signals import FieldError
from controlplane.notifications import retention as notifications
from controlplane.store import erasure, feed, revisions
from controlplane.store.erasure import Outline
from controlplane.store.errors import Conflict, Invalid, NotFound
from controlplane.store.models import Operation, Resource, Revision
from controlplane.store.targets import Target
from controlplane.store.writes import Changes


class ErasureSpec(Model):
    revision: int | None = Field(None, ge=1, lt=2**63)
    """The revision to erase. Those that repeat its content go with it."""
    through: int | None = Field(None, ge=1, lt=2**63)
    """The last of a range that starts at `revision`."""
    all: bool = False
    """In place of `revision`: all but the current one, and all of earlier resources of this name."""
    message: str = Field("", max_length=2000)
    """Why, for the history."""


@dataclass(frozen=True)
class Erased:
    revisions: list[Outline]
    notes: list[str]

    @property
    def items(self) -> list[Object]:
        return [{"uid": str(outline.uid), "revision": outline.number} for outline in self.revisions]


def erase(batch: Changes, subject: Revision, spec: ErasureSpec) -> Erased:
    """`subject` is any revision of the resource, which may be gone. It must be the batch's last change."""
    audit.require_superuser(batch.author, "erase history")
    if not subject.group:
        raise NotFound(f"{subject.subject} is no resource, and its history holds no secret.")
    named, live = revisions.namesakes_of(subject), lock_live(subject)
    outlines = erasure.outlines_of(named)
    current = next((one for one in outlines if live and (one.uid, one.number) == (live.uid, live.revision)), None)
    chosen = {one.pk for one in outlines if one != current} if spec.all else set()
    found = erasure.with_copies(chosen | _numbered(subject, spec, current), outlines)
    erased = Erased([one for one in found if one != current], [])
    if not (keys := {one.pk for one in erased.revisions}):
        return erased
    if live and current:
        _require_settled(live, named.filter(pk__in=keys))
        if current in found:
            erased.notes.append(f"The current revision, {live.revision}, has the same spec and stays.")
        if carried := [key for key in erasure.CARRIED if current in erasure.carried_from(keys, outlines, key)]:
            erased.notes.append(f"The resource loses {' and '.join(carried)}, which an erased revision set.")
            batch.annotate(Target.of(live), dict.fromkeys(carried))
            batch.finish()

    redactor = erasure.erase(named, keys, batch.author.name)
    # Servers and controllers quote values, in whole or in part, for as long as the cluster holds them.
    uids = list(named.filter(pk__gte=min(keys)).values_list("resource_uid", flat=True).distinct())
    since = named.filter(pk__in=keys).aggregate(first=Min("time"))["first"]
    for model in (Run, Event):
        model.objects.filter(resource_uid__in=uids, time__gte=since).delete()
    notifications.erase(uids)
    place = {field: getattr(subject, field) for field in ("cluster", "kind", "namespace", "name")}
    record = {"kind": "History", "metadata": {"name": f"of {subject.subject}"}, "spec": place | {"items": erased.items}}
    audit.record(batch.author, Operation.ERASE, min(keys), record, redactor.message(spec.message))
    feed.forget_through(uids)
    return erased


def lock_live(subject: Revision) -> Resource | None:
    place = {field: getattr(subject, field) for field in ("group", "kind", "namespace", "name")}
    return (
        Resource.objects.filter(cluster__name=subject.cluster, **place)
        .select_for_update(of=["self"], no_key=True)
        .first()
    )


def _numbered(subject: Revision, spec: ErasureSpec, current: Outline | None) -> set[int]:
    if spec.all == bool(spec.revision):
        raise Invalid("The erasure", [FieldError("revision", "give either a revision or all")])
    if spec.through and not (spec.revision and spec.revision <= spec.through):
        raise Invalid("The erasure", [FieldError("through", "needs a revision that is not after it")])
    if spec.revision is None:
        return set()
    own, last = Revision.objects.filter(resource_uid=subject.resource_uid), spec.through or spec.revision
    if last > own.aggregate(last=Max("number"))["last"]:
        raise NotFound(f"{subject.subject} has no revision {last}")
    keys = set(own.filter(number__range=(spec.revision, last)).values_list("pk", flat=True))
    if current and current.pk in keys:
        way_out = "Edit or delete the resource first; a deletion must have finished."
        raise Conflict(f"{current.number} is the current revision of {subject.subject}. {way_out}")
    return keys


def _require_settled(live: Resource, erased: QuerySet[Revision]) -> None:
    if live.status.get("observedGeneration") != live.generation:
        raise Conflict(
            f"{live} has had no pass since its last edit, so its status may quote what was there. Try again."
        )
    if not (live.provider and live.provider.parent.takes_manifests):
        return
    # Pruning reads from the history whether a dropped object was marked to keep.
    contents = erased.filter(resource_uid=live.uid).values_list("content", flat=True).iterator(1)
    earlier, wanted = set(chain.from_iterable(_objects_in(one["spec"]) for one in contents)), _objects_in(live.spec)
    for item in live.inventory.defer("applied_fields", "observed"):
        spellings = {(item.kind, namespace, item.name) for namespace in (item.namespace, "")}
        if spellings & earlier and not spellings & wanted:
            raise Conflict(f"{item} is yet to be pruned, and the history says whether to keep it. Erase after that.")


def _objects_in(spec: Object) -> set[tuple[str, str, str]]:
    return {
        (one["kind"], dig(one, "metadata", "namespace") or "", dig(one, "metadata", "name"))
        for one in spec.get("objects") or []
    }
