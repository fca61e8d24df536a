"""One pass over one resource: decide what it needs, run that, and store the result under the fence."""

import time
from contextlib import suppress
from dataclasses import replace
from uuid import UUID

import structlog
from django.utils import timezone

from controlplane.documents.values import Object, canonical, storable
from controlplane.engine import dependencies, metrics
from controlplane.engine.conditions import conditions_for
from controlplane.engine.interests import Interests
from controlplane.engine.inventory import Inventory
from controlplane.engine.journal import Journal
from controlplane.engine.leases import Interrupted, Lease, LeaseLost
from controlplane.engine.pipeline import Pipeline
from controlplane.engine.services import context_for, kind_status
from controlplane.engine.verdicts import Outcome, Verdict, listing, verdict_for
from controlplane.engine.workspace import Workspace
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import Stall
from controlplane.store import queue, relations, rows, wakeups
from controlplane.store.annotations import ADOPT, TAKEOVER
from controlplane.store.errors import Conflict, NotFound
from controlplane.store.models import Resource
from controlplane.store.preconditions import Preconditions
from controlplane.store.queue import Trigger
from controlplane.store.revisions import ENGINE
from controlplane.store.targets import Target
from controlplane.store.writes import changes

log = structlog.get_logger(__name__)

PROVIDER_MISSING = "ProviderMissing"
_INTERRUPTED = Verdict(Outcome.INTERRUPTED, "Interrupted", "Stopped early, for a pause, a deletion or a transfer.")


class Pass:
    def __init__(self, resource: Resource, lease: Lease, inventory: Inventory, interests: Interests) -> None:
        self._resource = resource
        self._lease = lease
        self._inventory = inventory
        self._interests = interests
        self._journal = Journal()
        self._kind_status = kind_status(resource)
        self._conditions: dict[str, tuple[bool, str, str]] = {}
        self._finalizers = set(resource.finalizers)
        self._memory: Object = resource.memory
        self._one_shots: dict[str, str] = {}
        self._delays: list[float] = []

    def run(self) -> None:
        """Raises LeaseLost, having stored nothing, if the resource is no longer this worker's."""
        started = time.monotonic()
        structlog.contextvars.bind_contextvars(run=self._journal.id)
        self._end_pause_when_due()
        dependencies.retire_if_unneeded(self._resource)
        try:
            verdict = self._decide()
        except Interrupted:
            verdict = _INTERRUPTED
        except Exception as error:
            verdict = verdict_for(error, self._journal.redactor)
        self._store(replace(verdict, message=self._journal.redactor.message(verdict.message)))
        metrics.count_pass(self._resource, verdict.outcome, time.monotonic() - started)
        if verdict.outcome == Outcome.UNKNOWN and not self._resource.cluster.is_down:
            wakeups.wake_prober(self._resource.cluster_id)

    def _end_pause_when_due(self) -> None:
        pause = self._resource.pause
        if pause and pause.has_expired:
            # The revision marks one more pass, which finds the pause gone.
            with suppress(Conflict, NotFound), changes(ENGINE, message="The pause expired") as batch:
                as_read = Preconditions(uid=str(self._resource.uid), revision=self._resource.revision)
                batch.resume(Target.of(self._resource), as_read)
        elif pause and pause.until:
            self._delays.append(min((pause.until - timezone.now()).total_seconds(), 86400))

    def _decide(self) -> Verdict:
        resource, provider = self._resource, self._resource.provider
        if provider is None:
            missing = "; ".join([f"No installed plug-in serves {resource.kind}", *installed().failures])
            raise Stall(f"{missing}. Its children are left alone.", PROVIDER_MISSING)
        space = Workspace(resource, provider, self._lease, self._inventory, self._interests, self._journal)
        space.context = context_for(space)
        unmet = dependencies.unmet(resource, provide=True)
        if resource.deleted_at and resource.is_held:
            Pipeline(space).survey()
            return Verdict(Outcome.PAUSED, "Paused", "Deletion waits until the pause ends.")
        try:
            verdict = self._delete(space) if resource.deleted_at else Pipeline(space).reconcile(unmet)
        finally:
            # What the steps reported before a failure is true all the same.
            self._collect(space)
        if space.may_write and not unmet:
            keys = [action.annotation for action in provider.actions]
            self._one_shots = {key: resource.annotations[key] for key in keys if key in resource.annotations}
        is_spent = space.was_taken_over or (verdict.outcome == Outcome.READY and not space.withheld)
        if is_spent and resource.annotations.get(ADOPT) == TAKEOVER:
            # Left standing in two installations, it would have them take an object in turns for ever.
            self._one_shots[ADOPT] = TAKEOVER
        if space.withheld and verdict.outcome in (Outcome.READY, Outcome.WAITING):
            return Verdict(Outcome.PAUSED, "Paused", f"Paused while {listing(space.withheld)}")
        return verdict

    def _collect(self, space: Workspace) -> None:
        context, message = space.context, self._journal.redactor.message
        self._kind_status = storable(context.status.to_document())
        self._conditions = {name: (c[0], c[1], message(c[2])) for name, c in space.conditions.items()}
        self._finalizers = set(context.finalizers)
        # A paused pass does nothing, so it has nothing to remember or to come back for.
        if space.may_write:
            self._memory = storable(context.memory)
            self._delays += [] if space.again_in is None else [min(space.again_in, 86400)]

    def _delete(self, space: Workspace) -> Verdict:
        if verdict := Pipeline(space).clean_up():
            way_out = "To stop waiting and leave what remains, abandon the resource."
            return replace(verdict, message=f"Deletion is blocked. {verdict.message.rstrip('.')}. {way_out}")
        context = space.context
        context.finalizers = [name for name in context.finalizers if name != space.provider.finalizer]
        if context.finalizers:
            held = f"The children are gone. Deletion waits for the finalizer {', '.join(context.finalizers)}."
            return Verdict(Outcome.WAITING, "FinalizersPending", held)
        return Verdict(Outcome.DELETED, "Deleted", "The resource and its children are gone.")

    def _status(self, verdict: Verdict) -> Object:
        if verdict.outcome in (Outcome.INTERRUPTED, Outcome.DELETED):
            return dict(self._resource.status)
        conditions = conditions_for(self._resource, verdict, self._conditions)
        return self._kind_status | {"observedGeneration": self._resource.generation, "conditions": conditions}

    def _is_news(self, verdict: Verdict) -> bool:
        """Progress within one wait, or a repeated failure, does not belong in the history."""
        before = self._resource.condition("Ready")
        return (
            bool(self._journal.actions)
            or before.get("reason") != verdict.reason
            or (before.get("message") != verdict.message and verdict.is_retried)
        )

    def _store(self, verdict: Verdict) -> None:
        resource, status = self._resource, self._status(verdict)
        changes_resource = (
            canonical(status) != canonical(resource.status)
            or self._finalizers != set(resource.finalizers)
            or verdict.outcome == Outcome.DELETED
        )
        remembers, is_news = canonical(self._memory) != canonical(resource.memory), self._is_news(verdict)
        records = is_news or self._journal.events or self._inventory.changed()
        if not (changes_resource or remembers or records or self._one_shots):
            self._finish(verdict)
            return

        with changes(ENGINE, message="The one-shot request was carried out") as batch:
            latest = Resource.objects.select_for_update(no_key=True).defer("spec").filter(pk=resource.pk).first()
            if latest is None:
                raise LeaseLost
            if remembers:
                Resource.objects.filter(pk=resource.pk).update(memory=self._memory)
            followers = self._save_resource(latest, status, verdict) if changes_resource else set()
            is_gone = verdict.outcome == Outcome.DELETED and not latest.finalizers
            # In the same transaction as the memory, so that a request is acted on exactly once.
            if done := [key for key, value in self._one_shots.items() if latest.annotations.get(key) == value]:
                batch.annotate(Target.of(resource), dict.fromkeys(done))
            for follower in followers:
                batch.mark(follower, Trigger.RESOURCE)
            batch.finish(also_lock=resource.pk)
            self._lease.hold()
            self._store_records(verdict, is_news)
            if is_gone:
                rows.remove(latest)
            self._finish(verdict)
        if is_news:
            log.info(verdict.message, outcome=verdict.outcome.value, actions=len(self._journal.actions))

    def _store_records(self, verdict: Verdict, is_news: bool) -> None:
        resource = self._resource
        if self._inventory.save():
            queue.mark_due([resource.pk], Trigger.CHILD)
        self._journal.store_events(resource, resource.provider.agent if resource.provider else ENGINE.name)
        if is_news:
            self._journal.store_run(resource, list(self._lease.triggers), verdict.outcome, verdict.message)

    def _save_resource(self, latest: Resource, status: Object, verdict: Verdict) -> set[UUID]:
        """Only status and our own finalizer changes, so whatever people wrote meanwhile survives.

        Returns the resources that must hear of it.
        """
        before, was = set(self._resource.finalizers), (latest.state, latest.is_ready)
        added, removed = self._finalizers - before, before - self._finalizers
        latest.finalizers = sorted((set(latest.finalizers) | added) - removed)
        latest.status = status
        rows.update(latest, "status", "finalizers")
        is_notable = verdict.outcome == Outcome.DELETED or verdict.is_failure or was != (latest.state, latest.is_ready)
        return relations.followers(latest) if is_notable else set()

    def _finish(self, verdict: Verdict) -> None:
        retry = [verdict.retry_delay(self._lease.failures)] if verdict.is_retried else []
        again_in = min([*self._delays, *retry], default=None)
        is_complete = verdict.outcome not in (Outcome.FAILED, Outcome.UNKNOWN, Outcome.INTERRUPTED)
        self._lease.finish(failed=verdict.is_retried, again_in=again_in, is_complete=is_complete)
