"""A pass as a worker runs it: under a lease, with the chores that a plan does not have."""

import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import structlog

from controlplane import clock
from controlplane.apply import quirks
from controlplane.clusters.references import ObjectRef
from controlplane.documents.redaction import Redactor
from controlplane.engine.inventory.coverage import Coverage
from controlplane.engine.inventory.items import Inventory
from controlplane.engine.inventory.references import WatchedReferences
from controlplane.engine.models import InventoryItem, WatchedReference
from controlplane.engine.reconcile import dependencies, passes
from controlplane.engine.reconcile.change_sets import Entry, Timer
from controlplane.engine.reconcile.foresight import Foresight
from controlplane.engine.reconcile.reports import Report
from controlplane.engine.reconcile.results import Outcome, result_for
from controlplane.engine.reconcile.subjects import open_subject
from controlplane.engine.reconcile.transactions import AtomicWriter
from controlplane.engine.reconcile.waits import WaitRecord
from controlplane.engine.sources import polls, reporting
from controlplane.engine.worker import deadlines
from controlplane.engine.worker.completions import Completion, complete, put_off
from controlplane.engine.writers import LiveWriter, PausedWriter
from controlplane.kinds.signals import HOOK_ERRORS
from controlplane.monitoring import metrics
from controlplane.queue import wakeups
from controlplane.queue.leases import Lease
from controlplane.store.errors import Conflict, NotFound
from controlplane.store.models import Resource
from controlplane.store.preconditions import Preconditions
from controlplane.store.revisions import ENGINE
from controlplane.store.targets import Target
from controlplane.store.writes import changes


@dataclass(frozen=True)
class Pass:
    resource: Resource
    lease: Lease
    coverage: Coverage
    items: Sequence[InventoryItem] = ()
    references: Sequence[WatchedReference] = ()
    needed: dependencies.Needed = ()
    # The keys that it is confined to, or the report that makes it needless.
    only: frozenset[str] | None = None
    reassessment: Report | None = None

    def run(self) -> Completion:
        """Raises LeaseLost if the resource is no longer this worker's."""
        if dependencies.provide_ahead(self.resource, self.needed):
            return put_off(self.resource, self.lease)
        resource, started, log_id = self.resource, time.monotonic(), f"{random.getrandbits(64):016x}"
        structlog.contextvars.bind_contextvars(run=log_id)
        earlier = WaitRecord.of(resource)
        report, items = (self.reassessment, []) if self.reassessment else self._reconcile()
        seconds = time.monotonic() - started
        report = reporting.in_view_of_source(resource, deadlines.in_view_of_time(resource, earlier, report, seconds))
        metrics.count_pass(resource, report.result.outcome, seconds)
        if report.result.outcome == Outcome.UNKNOWN and not resource.cluster.is_down:
            wakeups.wake_prober(resource.cluster_id)
        return complete(resource, self.lease, report, items, log_id, round(seconds * 1000, 1))

    def _reconcile(self) -> tuple[Report, list[InventoryItem]]:
        resource = self.resource
        dependencies.retire_if_unneeded(resource)
        live = AtomicWriter if resource.provider and resource.provider.atomic else LiveWriter
        writer = PausedWriter(self.lease) if resource.is_held else live(self.lease)
        inventory = Inventory(resource, writer, self.items, self.coverage)
        references = WatchedReferences(resource, writer, self.references, self.coverage)
        try:
            subject = open_subject(resource, writer, inventory, references, self.only)
            if _retire_if_stranded(resource):
                return Report.bare(resource, passes.INTERRUPTED), []
            held_back = dependencies.unmet(resource, self.needed)
            polls.resume_if_provided(resource, self.needed)
        except HOOK_ERRORS as error:
            report = Report.bare(resource, result_for(error, Redactor()))
        else:
            report = passes.run(subject, held_back, Foresight())
        return _while_paused(resource, report) if resource.is_held else report, inventory.changed()


def _while_paused(resource: Resource, report: Report) -> Report:
    """Such a pass does nothing, so it has nothing to remember, and only the pause's end to come back for."""
    entries: list[Entry] = [entry for entry in report.change_set.entries if not isinstance(entry, Timer)]
    pause = resource.pause
    if pause and pause.has_expired:
        # The revision marks one more pass, which finds the pause gone.
        with suppress(Conflict, NotFound), changes(ENGINE, message="The pause expired") as batch:
            batch.resume(Target.of(resource), Preconditions(uid=str(resource.uid), revision=resource.revision))
    elif pause and pause.until:
        entries.append(Timer((pause.until - clock.now()).total_seconds()))
    change_set = replace(report.change_set, entries=entries)
    return replace(report, change_set=change_set, memory=resource.memory, spent={}, last_pass=None)


def _retire_if_stranded(resource: Resource) -> bool:
    """One that its owner kept and released goes with its namespace, as a kept object does."""
    if not (resource.released_by and resource.namespace) or resource.is_held or resource.deleted_at:
        return False
    if resource.cluster.is_down:
        return False
    live = resource.cluster.client().get(ObjectRef(quirks.NAMESPACE, "", resource.namespace))
    if live and "deletionTimestamp" not in live["metadata"]:
        return False
    with suppress(NotFound), changes(ENGINE, message="Its namespace is gone") as batch:
        batch.delete(Target.of(resource), Preconditions(uid=str(resource.uid)))
    return True
