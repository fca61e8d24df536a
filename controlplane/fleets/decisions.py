"""Approve, retry, skip and undo. Each is a revision, which the next pass takes into account."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from django.contrib.auth.models import User
from django.utils.functional import cached_property

from controlplane.accounts.access import Scope
from controlplane.accounts.models import Role
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.fleets import registry, rules
from controlplane.fleets.progress import Progress
from controlplane.fleets.schema import GROUP, KIND, FleetSpec, Phase, Wave
from controlplane.store import authorisation, delegation
from controlplane.store.admission import parent_of
from controlplane.store.errors import Conflict, Forbidden, NotFound
from controlplane.store.models import Operation, Resource, Revision, State
from controlplane.store.origins import SOURCE_READY
from controlplane.store.revisions import Author
from controlplane.store.targets import Target
from controlplane.store.writes import Changes


class Fleet:
    """A stored Fleet, and what may be decided about it."""

    def __init__(self, resource: Resource, clusters: Mapping[str, registry.ClusterRow] | None = None) -> None:
        """`clusters` saves reading them again for each of many Fleets."""
        if (resource.group, resource.kind) != (GROUP, KIND) or resource.provider is None:
            raise NotFound(f"A {resource.kind} has no rollout.")
        self.resource = resource
        self.progress = Progress.of(resource.memory)
        self._parent = parent_of(resource, resource.provider)
        self.spec: FleetSpec = self._parent.spec
        clusters = registry.clusters() if clusters is None else clusters
        self.waves_of = self.spec.waves_of({name: one.labels for name, one in clusters.items()})

    @cached_property
    def members(self) -> list[registry.MemberRow]:
        return registry.members_of(self.resource.pk)

    @property
    def stalled(self) -> list[ObjectRef]:
        return [member.ref for member in self.members if member.state == State.STALLED]

    def made_already(self, operation: str, details: Object) -> str:
        """Who made this very decision, if it awaits its pass or is an approval that the wave no longer waits for."""
        state = self.progress.waves.get(details.get("wave", ""))
        is_lasting = operation == Operation.APPROVE and not (state and state.phase == Phase.AWAITING_APPROVAL)
        after = 0 if is_lasting else self.progress.revision
        twins = Revision.objects.filter(
            resource_uid=self.resource.pk, number__gt=after, operation=operation, details=details
        )
        if not is_lasting and self.resource.revision <= after:
            return ""
        return twins.values_list("author", flat=True).first() or ""

    def check_approval(self, author: Author, wave: str, generation: int) -> None:
        """Of the generation that the wave waits with, or ahead of time of the newest."""
        rule, resource = self._wave(wave), self.resource
        if not rule.needs_approval:
            raise Conflict(f"The wave {wave} of {resource} needs no approval.")
        state = self.progress.waves.get(wave)
        waiting = state.target if state and state.phase == Phase.AWAITING_APPROVAL else resource.generation
        if generation not in (waiting, resource.generation):
            raise Conflict(
                f"The wave {wave} of {resource} is at generation {waiting}, not {generation}; look at it again."
            )
        self.require_rights(author, [cluster for cluster, name in self.waves_of.items() if name == wave])
        # Of every change that the wave would get with this one.
        after = min(state.passed if state else 0, generation - 1)
        if rule.approval == "ByAnother" and _is_among(author, delegation.authors_of(resource, after, generation)):
            raise Forbidden(f"The wave {wave} needs approval by another than {author.name}, who made the change.")

    def check_retry(self, author: Author) -> None:
        self.require_rights(author)
        has_stopped = self.progress.fallen or any(wave.is_stopped for wave in self.progress.waves.values())
        is_refused = self.progress.refused or self.resource.condition(SOURCE_READY).get("status") == "False"
        if not (has_stopped or is_refused or self.stalled):
            raise Conflict(f"{self.resource} has nothing to retry.")

    def check_skip(self, author: Author, cluster: str) -> None:
        clusters = self.waves_of.keys() | {member.ref.cluster for member in self.members}
        if cluster not in clusters:
            raise NotFound(f"{self.resource} has no cluster {cluster[:63]!r}.")
        # It lets the content go on to the others.
        self.require_rights(author, clusters - self.progress.refused.keys())

    def check_undo(self, author: Author, generation: int | None) -> None:
        resource = self.resource
        if not (newest := self.undoable()):
            raise Conflict(f"{resource} has nothing left to undo; roll it back instead.")
        if generation not in (None, newest):
            raise Conflict(
                f"The newest content in the clusters of {resource} is generation {newest}, not {generation}."
            )
        self.require_rights(author, [name for name, held in self.progress.assigned.items() if held == newest])

    def require_rights(self, author: Author, clusters: Collection[str] | None = None) -> None:
        """On its members in those clusters, or in all."""
        if not author.access.allows(Scope(Role.EDIT)):
            refs = [ref for ref in self._reach if clusters is None or ref.cluster in clusters]
            authorisation.require_reach(author, refs)

    def undoable(self) -> int:
        """The newest generation that has reached a cluster, if that has an earlier one to go back to."""
        newest = max(self.progress.assigned.values(), default=0)
        has_earlier = any(
            0 < (one.before if one.passed == newest else one.passed) < newest for one in self.progress.waves.values()
        )
        waves = self.progress.waves.values()
        is_under_way = any(one.target == newest != one.passed for one in waves)
        # What an undo has restored is not what the next one means.
        is_restored = any(one.phase == Phase.UNDONE and one.target > newest for one in waves) and not is_under_way
        return newest if has_earlier and not is_restored else 0

    @cached_property
    def _reach(self) -> list[ObjectRef]:
        return [*rules.reaches(self._parent), *(member.ref for member in self.members)]

    def _wave(self, name: str) -> Wave:
        if rule := next((rule for rule in self.spec.all_waves if rule.name == name), None):
            return rule
        names = ", ".join(rule.name for rule in self.spec.all_waves)
        raise NotFound(f"{self.resource} has no wave {name[:63]!r}; its waves are {names}.")


def _is_among(author: Author, names: Collection[str]) -> bool:
    """Git knows people by their full names."""
    accounts = User.objects.filter(pk=author.access.user_id) if author.access.user_id else ()
    own = {author.name, *(account.get_full_name() for account in accounts)} - {""}
    return not {name.casefold() for name in own}.isdisjoint(map(str.casefold, names))


def approve(batch: Changes, target: Target, wave: str, generation: int) -> Resource:
    fleet = Fleet(batch.lock(target))
    fleet.check_approval(batch.author, wave, generation)
    words = f"Wave {wave}, generation {generation}"
    return batch.decide(fleet.resource, Operation.APPROVE, {"wave": wave, "generation": generation}, words)


def retry(batch: Changes, target: Target) -> Resource:
    """Members are written with the rights of whoever retries from now on, as after an edit."""
    fleet = Fleet(batch.lock(target))
    fleet.check_retry(batch.author)
    failed = fleet.stalled
    clusters = Cluster.objects.in_bulk({ref.cluster for ref in failed}, field_name="name")
    for ref in sorted(failed, key=lambda ref: ref.key):
        with suppress(NotFound):
            batch.reconcile(Target(clusters[ref.cluster], *ref.key[1:]))
    return batch.decide(fleet.resource, Operation.RETRY, {}, vouches=True)


def skip(batch: Changes, target: Target, cluster: str) -> Resource:
    fleet = Fleet(batch.lock(target))
    fleet.check_skip(batch.author, cluster)
    return batch.decide(fleet.resource, Operation.SKIP, {"cluster": cluster}, f"Cluster {cluster}")


def undo(batch: Changes, target: Target, generation: int | None = None) -> Resource:
    fleet = Fleet(batch.lock(target))
    fleet.check_undo(batch.author, generation)
    newest = fleet.undoable()
    return batch.decide(fleet.resource, Operation.UNDO, {"generation": newest}, f"Generation {newest}")
