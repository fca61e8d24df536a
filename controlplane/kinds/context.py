"""What hooks are handed. All of it is a private copy, and none of it writes to a cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, Protocol, Self, TypeVar

from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.values import Object
from controlplane.kinds.schema import Model

SpecT = TypeVar("SpecT", bound=Model)
StatusT = TypeVar("StatusT", bound=Model)
T = TypeVar("T")

HealthState = Literal["Current", "InProgress", "Failed", "Terminating", "NotFound", "Foreign"]


@dataclass
class Parent(Generic[SpecT]):
    """A resource, as defaulters and validators see it. Sealed values are in the clear."""

    cluster: str
    namespace: str
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    spec: SpecT
    stored_status: Object
    _read: Callable[[ObjectRef], Object | None] = field(repr=False)

    def read(self, object_type: ObjectType, name: str, namespace: str | None = None) -> Object | None:
        """One live object, or None. The namespace defaults to the resource's own."""
        return self._read(ObjectRef(object_type, self.namespace if namespace is None else namespace, name))


@dataclass(frozen=True)
class Child:
    """How one intent came out. `Foreign` is an object that is someone else's and was left alone."""

    ref: ObjectRef
    health: HealthState
    message: str = ""
    status: Object = field(default_factory=dict)
    intent: Literal["apply", "delete", "edit"] = "apply"
    # What this pass did to it, as in a run; empty if nothing.
    action: str = ""
    error: str = ""

    @classmethod
    def missing(cls, ref: ObjectRef) -> Self:
        return cls(ref, "NotFound", "it does not exist")

    @property
    def ready(self) -> bool:
        return self.health in ("Current", "Foreign")


class Services(Protocol):
    """The engine's side of a Context."""

    def find(self, object_type: ObjectType, namespace: str, selector: str) -> list[Object]: ...

    def read_owned(self, object_type: ObjectType) -> list[tuple[ObjectRef, Object]]: ...

    def is_being_applied(self, ref: ObjectRef) -> bool: ...

    def server(self, cluster: str) -> str: ...

    def digest(self, value: Any) -> str: ...

    def checkpoint(self, memory: Object) -> None: ...

    def event(self, reason: str, message: str, warning: bool) -> None: ...

    def note(self, sentence: str) -> None: ...

    def set_condition(self, name: str, holds: bool, reason: str, message: str) -> None: ...

    def call_again(self, seconds: float) -> None: ...


@dataclass
class Context(Parent[SpecT], Generic[SpecT, StatusT]):
    """A resource during a pass. Changes to `status`, `finalizers` and `memory` are saved; others are dropped."""

    uid: str
    generation: int
    deleting: bool
    status: StatusT
    finalizers: list[str]
    # Private JSON that survives restarts. It is stored in the clear, so keep digests in it, not secrets.
    memory: Object
    _services: Services = field(repr=False)
    # Within a step that has `each`: the key being worked on.
    item: str = ""
    # The keys of `each` steps that this pass is confined to, or None. See `Watches.key`.
    only: frozenset[str] | None = None
    _results: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False)

    def find(self, object_type: ObjectType, selector: str = "", namespace: str | None = None) -> list[Object]:
        """The live objects that match a label selector. `namespace=""` means all namespaces."""
        return self._services.find(object_type, self.namespace if namespace is None else namespace, selector)

    def read_owned(self, object_type: ObjectType) -> list[tuple[ObjectRef, Object]]:
        """This resource's own live objects of a kind, in any cluster."""
        return self._services.read_owned(object_type)

    def is_being_applied(self, live: Object) -> bool:
        """Whether another resource owns the object and is in a pass, or is about to apply an edit."""
        return self._services.is_being_applied(ObjectRef.of(live))

    def once(self, compute: Callable[[Self], T]) -> T:
        """The function's result for this pass, so that several hooks can share one read."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        result: T = self._results[compute]
        return result

    def with_spec(self, spec: SpecT) -> Self:
        """For rendering another spec, such as an earlier one. What that does to the status is dropped."""
        return replace(self, spec=spec, status=self.status.model_copy(), _results={})

    def server(self, cluster: str = "") -> str:
        """The URL of a registered cluster, by default the resource's own."""
        return self._services.server(cluster)

    def digest(self, value: Any) -> str:
        """A keyed digest, from which the value cannot be guessed."""
        return self._services.digest(value)

    def checkpoint(self) -> None:
        """Store `memory` now, ahead of an action that must not be repeated after a crash."""
        self._services.checkpoint(self.memory)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        self._services.event(reason, message, warning)

    def note(self, sentence: str) -> None:
        """For the reader of a plan."""
        self._services.note(sentence)

    def set_condition(self, name: str, holds: bool, reason: str, message: str = "") -> None:
        """Set one of the conditions that the kind declares."""
        self._services.set_condition(name, holds, reason, message)

    def call_again(self, seconds: float) -> None:
        """Ask for another pass after this delay at the latest."""
        self._services.call_again(seconds)
