"""Finds out why the workloads that a pass waits for are not healthy. One pass reads the pods of only a few."""

from collections.abc import Sequence
from itertools import islice

from controlplane.clusters.errors import ApiError, ClusterError
from controlplane.documents.wording import MOST_NAMED
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.clusters import Clusters
from controlplane.engine.reconcile.subjects import Subject
from controlplane.engine.reconcile.waits import Diagnoses, KnownCause, WaitRecord, version_of
from controlplane.health.causes import Cause
from controlplane.kinds.context import Child
from controlplane.store.installation import identity
from controlplane.workloads.causes import causes_of
from controlplane.workloads.descendants import WORKLOADS

MOST_READ = 10
READ_SECONDS = 3
# Among so many, the cause that was already given is looked for.
MOST_COMPARED = 20
_FORBIDDEN = Cause("the cause is unknown, as we may not list its pods, ReplicaSets or events", "Forbidden")


def has_pods(item: InventoryItem) -> bool:
    is_unhealthy = item.observed is not None and item.observed["health"] in ("InProgress", "Failed")
    return is_unhealthy and (item.group, item.kind) in WORKLOADS and not item.is_stored


class Diagnostician:
    """One pass's."""

    def __init__(self, subject: Subject, clusters: Clusters) -> None:
        self._subject, self._clusters = subject, clusters
        self._state = WaitRecord.of(subject.resource).diagnoses
        self._is_due = self._state.is_due
        self._reads_left = MOST_READ
        self._awaited: set[str] = set()
        self._failed: list[int] = []

    def explain(self, children: Sequence[Child], is_last_chance: bool = False) -> list[Child]:
        """With their causes, and those that have one first. `is_last_chance` is for pods that may be about to go."""
        pairs = [(self._subject.inventory.get(child.ref), child) for child in children]
        workloads = [(item, child) for item, child in pairs if item and has_pods(item)]
        if not (workloads and self._subject.writer.waits):
            return list(children)
        state = self._state
        self._awaited.update(str(item.pk) for item, _ in workloads)
        # Whoever hears that it has stalled should hear why.
        failed = [item.pk for item, child in workloads[:MOST_NAMED] if child.health == "Failed"]
        self._failed += failed
        for item, child in workloads:
            is_urgent = item.pk in failed and item.pk not in state.failed and self._reads_left > 0
            if not state.cause_of(item):
                state.causes.pop(str(item.pk), None)
            if is_last_chance or is_urgent or (self._is_due and not child.action and self._has_its_turn(item)):
                self._read(item)
        pairs.sort(key=lambda pair: not (pair[0] and str(pair[0].pk) in state.causes))
        return [state.explained(item, child) if item else child for item, child in pairs]

    def outcome(self) -> Diagnoses | None:
        """None if no workload is awaited. Once pods have been read, the next time is yet to be set."""
        state, is_whole = self._state, self._subject.only is None
        if not self._awaited and (is_whole or not state.due):
            return None
        if not is_whole:
            return state
        causes = {key: cause for key, cause in state.causes.items() if key in self._awaited}
        is_round_over = self._is_due and self._reads_left > 0
        passed_over = [] if is_round_over else state.passed_over
        due = 0 if self._is_due else state.due
        return Diagnoses(due=due, causes=causes, passed_over=passed_over, failed=self._failed)

    def _has_its_turn(self, item: InventoryItem) -> bool:
        state = self._state
        is_wanted = len(state.causes) < MOST_NAMED and item.pk not in state.passed_over
        return self._reads_left > 0 and (str(item.pk) in state.causes or is_wanted)

    def _read(self, item: InventoryItem) -> None:
        state, known = self._state, self._state.cause_of(item)
        self._reads_left -= 1
        try:
            cause = self._find(item, known)
        except ClusterError as error:
            # It only adds detail, so its failure must neither hide the step's result nor be waited for again.
            if not (isinstance(error, ApiError) and error.code == 403):
                self._reads_left = 0
                return
            cause = _FORBIDDEN
        if cause is None and known and item.kind == "Job" and item.as_child().health == "Failed":
            # A Job that gives up deletes the pods that showed why.
            return
        if cause is None:
            state.causes.pop(str(item.pk), None)
            state.passed_over.append(item.pk)
        elif not (known and known.key == self._key_of(cause)):
            self._subject.secrets.recall()
            text = self._subject.secrets.redactor.message(cause.text)
            state.causes[str(item.pk)] = KnownCause(version=version_of(item), key=self._key_of(cause), text=text)

    def _find(self, item: InventoryItem, known: KnownCause | None) -> Cause | None:
        """The one that was given before, for as long as any pod has it."""
        client = self._clusters.client(item.remote).variant(read_seconds=READ_SECONDS)
        live, first = client.get(item.ref), None
        if live is None or live["metadata"]["uid"] != item.uid:
            return None
        for cause in islice(causes_of(client, live), MOST_COMPARED):
            if known is None or known.key == self._key_of(cause):
                return cause
            first = first or cause
        return first

    @staticmethod
    def _key_of(cause: Cause) -> str:
        return identity().digest(cause.key)[:12]
