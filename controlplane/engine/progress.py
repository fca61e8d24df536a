"""What has become of a resource since someone saved it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID

from django.db.models import Q
from django.db.models.functions import Now

from controlplane.accounts.access import Access
from controlplane.queue.marking import Trigger
from controlplane.store import representation
from controlplane.store.models import Operation, Resource, Revision, Subscription, Work
from controlplane.store.origins import Origin

# While such a pass is owed, the status is about what was there before, even at the same generation.
_CAUSED_BY_A_SAVE = [Trigger.EDIT, Trigger.PAUSE, Trigger.REQUEST, Trigger.SOURCE, Trigger.TRANSFER]


class Phase(StrEnum):
    PROGRESSING = "Progressing"
    READY = "Ready"
    STALLED = "Stalled"
    PAUSED = "Paused"
    SUPERSEDED = "Superseded"
    DELETED = "Deleted"


@dataclass(frozen=True)
class Progress:
    phase: Phase
    message: str


def progress_of(generations: Mapping[UUID, int], access: Access) -> dict[UUID, Progress]:
    """By uid, for the generation that was saved. What may not be viewed is not there."""
    # In the order of cause and effect, so that what has just finished has left its result for the next query.
    polls = Subscription.objects.filter(Q(lease__isnull=False) | Q(due_at__lte=Now()), pk__in=generations)
    unpolled = set(polls.values_list("pk", flat=True))
    owed = Q(triggers__overlap=_CAUSED_BY_A_SAVE) | Q(claimed_triggers__overlap=_CAUSED_BY_A_SAVE)
    unpassed = set(Work.objects.filter(owed, pk__in=generations).values_list("pk", flat=True))
    found = dict.fromkeys(generations, Progress(Phase.DELETED, "It is gone."))
    for row in Resource.objects.filter(access.resources(), pk__in=generations).defer("spec", "memory", "last_pass"):
        found[row.pk] = _overtaken(row, generations[row.pk]) or _standing(row, row.pk in unpolled, row.pk in unpassed)
    return found


def _overtaken(resource: Resource, generation: int) -> Progress | None:
    if resource.deleted_at:
        return Progress(Phase.DELETED, "It is being deleted.")
    if resource.generation == generation:
        return None
    later = Revision.objects.filter(resource_uid=resource.pk, generation__gt=generation)
    made = later.order_by("generation", "number").distinct("generation")
    for operation, number, author in made.values_list("operation", "number", "author"):
        # A render is a generation too, but of the very source that was saved.
        if operation != Operation.RENDER:
            return Progress(Phase.SUPERSEDED, f"{author} has since saved revision {number} ({operation}).")
    return None


def _standing(resource: Resource, is_poll_owed: bool, is_pass_owed: bool) -> Progress:
    origin, ready, words = Origin.of(resource), resource.condition("Ready"), representation.summary(resource)
    if origin and is_poll_owed:
        return Progress(Phase.PROGRESSING, "Its source is being fetched." if resource.is_ready else words)
    if origin and (origin.hold or (origin.obstacle and origin.obstacle.is_failure)):
        # It may well be Ready, but not with what the source holds now.
        return Progress(Phase.STALLED, origin.condition[2])
    if is_pass_owed or ready.get("observedGeneration") != resource.generation:
        is_outdated = resource.is_ready or resource.condition("Stalled").get("status") == "True"
        return Progress(Phase.PROGRESSING, "The latest change is yet to be applied." if is_outdated else words)
    if resource.is_ready:
        revision = origin and origin.shown.revision
        return Progress(Phase.READY, f"At {revision}." if revision else "")
    if resource.condition("Stalled").get("status") == "True":
        return Progress(Phase.STALLED, ready["message"])
    return Progress(Phase.PAUSED if resource.condition("Paused") else Phase.PROGRESSING, words)
