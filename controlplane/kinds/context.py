"""What hooks are handed. All of it is a private copy, and none of it writes to a cluster."""

from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol, TypeVar

from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object
from controlplane.kinds.schema import Model

SpecT = TypeVar("SpecT", bound=Model)
StatusT = TypeVar("StatusT", bound=Model)

HealthState = Literal["Current", "InProgress", "Failed", "Terminating", "NotFound"]


@dataclass
class Parent(Generic[SpecT]):
    """A resource, as defaulters and validators see it."""

    cluster: str
    namespace: str
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    spec: SpecT


@dataclass(frozen=True)
class Child:
    """A rendered object as it was last seen in the cluster."""

    ref: ObjectRef
    health: HealthState
    message: str
    status: Object

    @classmethod
    def missing(cls, ref: ObjectRef) -> "Child":
        return cls(ref, "NotFound", "it does not exist", {})

    @property
    def ready(self) -> bool:
        return self.health == "Current"


class Services(Protocol):
    """The engine's side of a Context."""

    def read(self, ref: ObjectRef) -> Object | None: ...

    def find(self, object_type: ObjectType, namespace: str, selector: str) -> list[Object]: ...

    def event(self, reason: str, message: str, warning: bool) -> None: ...

    def call_again(self, seconds: float) -> None: ...


@dataclass
class Context(Parent[SpecT], Generic[SpecT, StatusT]):
    """A resource during a pass. Changes to `status` and `finalizers` are saved; all others are dropped."""

    uid: str
    generation: int
    status: StatusT
    finalizers: list[str]
    _services: Services = field(repr=False)

    def read(self, object_type: ObjectType, name: str, namespace: str | None = None) -> Object | None:
        """One live object, or None. The namespace defaults to the resource's own."""
        return self._services.read(ObjectRef(object_type, namespace or self.namespace, name))

    def find(self, object_type: ObjectType, selector: str = "", namespace: str | None = None) -> list[Object]:
        """The live objects that match a label selector. `namespace=""` means all namespaces."""
        return self._services.find(object_type, self.namespace if namespace is None else namespace, selector)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        self._services.event(reason, message, warning)

    def call_again(self, seconds: float) -> None:
        """Ask for another pass after this delay at the latest."""
        self._services.call_again(seconds)
