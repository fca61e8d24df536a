"""What the engine remembers while a resource is not Ready. It lies in the memory, under a key that no kind sees."""

from dataclasses import replace
from typing import Self

from controlplane import clock
from controlplane.documents.values import Object, dig
from controlplane.engine.models import InventoryItem
from controlplane.kinds.context import Child
from controlplane.kinds.schema import Model
from controlplane.store.models import Resource

KEY = "controlplane.internal/wait"


class KnownCause(Model):
    # The uid and generation of the child that it was found for.
    version: str
    key: str
    text: str


class Diagnoses(Model):
    # When pods are next to be read; 0 if no workload is awaited.
    due: float = 0
    # By the id of the inventory item.
    causes: dict[str, KnownCause] = {}
    # The children that have had their turn and showed no cause.
    passed_over: list[int] = []
    # The first few that have failed. They were read at once.
    failed: list[int] = []

    @property
    def is_due(self) -> bool:
        return 0 < self.due <= clock.now().timestamp()

    def cause_of(self, item: InventoryItem) -> KnownCause | None:
        known = self.causes.get(str(item.pk))
        return known if known and known.version == version_of(item) else None

    def explained(self, item: InventoryItem, child: Child) -> Child:
        known = self.cause_of(item)
        if known is None or known.text in child.message:
            return child
        return replace(child, message=f"{known.text} ({child.message.rstrip('.')})" if child.message else known.text)


class WaitRecord(Model):
    generation: int = 0
    # When it last made progress, and the best count of each state that it has been in.
    since: float = 0
    states: dict[str, int] = {}
    diagnoses: Diagnoses = Diagnoses()

    @classmethod
    def of(cls, resource: Resource) -> Self:
        return cls.from_document(resource.memory.get(KEY, {}))

    def within(self, memory: Object) -> Object:
        document = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        return kind_memory(memory) | ({KEY: document} if document else {})


def kind_memory(memory: Object) -> Object:
    return {key: value for key, value in memory.items() if key != KEY}


def version_of(item: InventoryItem) -> str:
    return f"{item.uid}/{dig(item.observed, 'generation')}"
