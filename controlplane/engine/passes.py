"""One pass over one resource: decide what it needs, run that, and store the result under the fence."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import structlog
from django.db import transaction
from django.utils import timezone
from pydantic import ValidationError

from controlplane.documents.values import Object, canonical, clone, storable
from controlplane.engine.conditions import conditions_for
from controlplane.engine.inventory import Inventory
from controlplane.engine.journal import Journal
from controlplane.engine.leases import Interrupted, Lease, LeaseLost
from controlplane.engine.pipeline import Pipeline
from controlplane.engine.verdicts import Outcome, Verdict, listing, verdict_for
from controlplane.engine.workspace import Workspace
from controlplane.kinds.context import Context
from controlplane.kinds.provider import ENGINE_STATUS_FIELDS
from controlplane.kinds.registry import AnyProvider
from controlplane.kinds.signals import Stall
from controlplane.store import queue, rows, wakeups
from controlplane.store.admission import parent_of
from controlplane.store.errors import Conflict, NotFound
from controlplane.store.models import Resource
from controlplane.store.queue import Trigger
from controlplane.store.targets import Target
from controlplane.store.writes import Author, Preconditions, changes

log = structlog.get_logger(__name__)

ENGINE = Author("controlplane", "engine")
_INTERRUPTED = Verdict(Outcome.INTERRUPTED, "Interrupted", "Stopped early, for a pause or a deletion.")


class Pass:
    def __init__(self, resource: Resource, lease: Lease, inventory: Inventory) -> None:
        self._resource = resource
        self._lease = lease
        self._inventory = inventory
        self._journal = Journal()
        self._kind_status = {k: v for k, v in resource.status.items() if k not in ENGINE_STATUS_FIELDS}
        self._finalizers = set(resource.finalizers)
        self._delays: list[float] = []

    def run(self) -> None:
        """Raises LeaseLost, having stored nothing, if the resource is no longer this worker's."""
        self._end_pause_when_due()
        try:
            verdict = self._decide()
        except Interrupted:
            verdict = _INTERRUPTED
        except Exception as error:
            verdict = verdict_for(error, self._journal.redactor)
        self._store(replace(verdict, message=self._journal.redactor.message(verdict.message)))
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
            missing = f"No installed provider serves {resource.kind} in {resource.group}"
            raise Stall(f"{missing}. Its children are left alone.", "ProviderMissing")
        if resource.deleted_at and resource.pause:
            return Verdict(Outcome.PAUSED, "Paused", "Deletion waits until the resource is resumed.")
        space = Workspace(resource, provider, self._lease, self._inventory, self._journal)
        context = self._context(provider, space)
        try:
            pipeline = Pipeline(space, context)
            verdict = (
                self._delete(pipeline, context, provider) if resource.deleted_at else pipeline.reconcile()
            )
        finally:
            # What the steps reported before a failure is true all the same.
            self._kind_status = storable(context.status.to_document())
            self._finalizers = set(context.finalizers)
            self._delays += [] if space.again_in is None else [space.again_in]
        if space.withheld and verdict.outcome in (Outcome.READY, Outcome.WAITING):
            return Verdict(Outcome.PAUSED, "Paused", f"Paused while {listing(space.withheld)}")
        return verdict

    def _context(self, provider: AnyProvider, space: Workspace) -> Context[Any, Any]:
        try:
            parent = parent_of(self._resource, provider)
        except ValidationError as error:
            raise Stall(f"The stored spec no longer fits its kind: {error}") from None
        try:
            status = provider.parent.status.from_document(clone(self._kind_status))
        except ValidationError:
            status = provider.parent.status()
        return Context(
            **vars(parent),
            uid=str(self._resource.uid),
            generation=self._resource.generation,
            status=status,
            finalizers=list(self._resource.finalizers),
            _services=space,
        )

    def _delete(self, pipeline: Pipeline, context: Context[Any, Any], provider: AnyProvider) -> Verdict:
        if verdict := pipeline.clean_up():
            way_out = "To stop waiting and leave what remains, abandon the resource."
            return replace(verdict, message=f"Deletion is blocked. {verdict.message.rstrip('.')}. {way_out}")
        context.finalizers = [name for name in context.finalizers if name != provider.finalizer]
        if context.finalizers:
            held = f"The children are gone. Deletion waits for the finalizer {', '.join(context.finalizers)}."
            return Verdict(Outcome.WAITING, "FinalizersPending", held)
        return Verdict(Outcome.DELETED, "Deleted", "The resource and its children are gone.")

    def _status(self, verdict: Verdict) -> Object:
        if verdict.outcome in (Outcome.INTERRUPTED, Outcome.DELETED):
            return dict(self._resource.status)
        conditions = conditions_for(self._resource, verdict)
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
        is_news = self._is_news(verdict)
        if not (changes_resource or is_news or self._journal.events or self._inventory.changed()):
            self._finish(verdict)
            return

        with transaction.atomic():
            latest = Resource.objects.select_for_update(no_key=True).filter(pk=resource.pk).first()
            if latest is None:
                raise LeaseLost
            self._lease.hold()
            if self._inventory.save():
                queue.mark_due([resource.pk], Trigger.CHILD)
            self._journal.store_events(
                resource, resource.provider.agent if resource.provider else ENGINE.name
            )
            if is_news:
                self._journal.store_run(
                    resource, list(self._lease.triggers), verdict.outcome, verdict.message
                )
            if changes_resource:
                self._save_resource(latest, status, verdict)
            self._finish(verdict)
        if is_news:
            log.info(verdict.message, outcome=verdict.outcome.value, actions=len(self._journal.actions))

    def _save_resource(self, latest: Resource, status: Object, verdict: Verdict) -> None:
        """Only status and our own finalizer changes, so whatever people wrote meanwhile survives."""
        before = set(self._resource.finalizers)
        added, removed = self._finalizers - before, before - self._finalizers
        latest.finalizers = sorted((set(latest.finalizers) | added) - removed)
        latest.status = status
        if verdict.outcome == Outcome.DELETED and not latest.finalizers:
            rows.remove(latest)
        else:
            rows.update(latest, "status", "finalizers")

    def _finish(self, verdict: Verdict) -> None:
        retry = [verdict.retry_delay(self._lease.failures)] if verdict.is_retried else []
        again_in = min([*self._delays, *retry], default=None)
        self._lease.finish(failed=verdict.is_retried, again_in=again_in, verified=self._lease.is_deep)
