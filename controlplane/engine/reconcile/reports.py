"""What a pass returns."""

from dataclasses import dataclass, field
from typing import Self

from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object
from controlplane.engine.reconcile.change_sets import ChangeSet
from controlplane.engine.reconcile.results import Result
from controlplane.engine.reconcile.services import kind_status
from controlplane.engine.reconcile.waits import Diagnoses
from controlplane.store.models import Resource


@dataclass(frozen=True)
class Report:
    result: Result
    change_set: ChangeSet
    # As the hooks left them. The status is the kind's own part.
    status: Object
    finalizers: frozenset[str]
    memory: Object
    # One-shot annotations that have had their effect.
    spent: dict[str, str] = field(default_factory=dict)
    # For a later pass over only some children.
    last_pass: Object | None = None
    # If it waits for a workload.
    diagnoses: Diagnoses | None = None
    # For how many seconds it may make no progress; 0 for any time.
    deadline: float = 0

    @classmethod
    def bare(cls, resource: Resource, result: Result, change_set: ChangeSet | None = None) -> Self:
        """For a pass that changes nothing but the conditions."""
        change_set = change_set or ChangeSet([], Redactor())
        return cls(result, change_set, kind_status(resource), frozenset(resource.finalizers), resource.memory)
