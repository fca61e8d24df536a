"""The small parts of a Provider."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Generic

from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object
from controlplane.kinds.context import SpecT, StatusT
from controlplane.kinds.predicates import Predicate, any_change
from controlplane.kinds.source import Source

ValuePath = tuple[str | int, ...]


@dataclass(frozen=True)
class Column:
    """A value shown in lists, by its dotted path in the resource, such as `spec.replicas`."""

    name: str
    path: str


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[SpecT, StatusT]):
    """`immutable`, `generated` and `sensitive` hold dotted paths in the spec."""

    group: str
    version: str
    name: str
    plural: str
    spec: type[SpecT]
    status: type[StatusT]
    description: str = ""
    namespaced: bool = True
    # It belongs to no one cluster, and lives under /fleet. Its children are written with its author's rights.
    clusterless: bool = False
    # Made by the installation for other resources, and so not offered to people.
    internal: bool = False
    columns: Sequence[Column] = ()
    # Its own conditions, beside Ready, Reconciling and Stalled.
    conditions: Sequence[str] = ()
    immutable: Sequence[str] = ()
    # An update that leaves one of these out keeps the stored value.
    generated: Sequence[str] = ()
    # These are sealed. A function finds further ones in a spec that is not validated yet.
    sensitive: Sequence[str | Callable[[Object], Iterable[ValuePath]]] = ()

    # Whether `spec.objects` can be given as raw manifests, over REST and in the admin.
    takes_manifests: bool = False

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    @cached_property
    def takes_source(self) -> bool:
        field = self.spec.model_fields.get("source")
        return self.takes_manifests and field is not None and field.annotation == Source | None


@dataclass(frozen=True)
class Owns(ObjectType):
    """A kind that steps may render."""

    _: KW_ONLY
    # Dotted paths of secret values in it. A Secret's data needs no mention.
    sensitive: tuple[str, ...] = ()
    # Which updates bring a pass. By default, those to our fields, its health or its status.
    when: Predicate | None = None
    # False if only a `Delete`, or the deletion of the resource, may remove it.
    pruned: bool = True
    # True for one of our own kinds, which is saved as a resource instead of being sent to the cluster.
    stored: bool = False


ANYTHING = Owns("*", "*")
# Beside it: an object of one of our own kinds is saved as a resource, unless the cluster serves that kind.
RESOURCES = Owns("*", "*", stored=True)


@dataclass(frozen=True)
class Watches(ObjectType):
    """A kind that steps read. A change to what a resource last read, or looked for, brings it a pass."""

    _: KW_ONLY
    when: Predicate = any_change
    edits: bool = False
    # From a changed object's namespace and name, the one key of the `each` steps that it concerns.
    key: Callable[[str, str], str] | None = None


@dataclass(frozen=True)
class Action:
    """A one-shot annotation, and its button in the admin. The engine removes it after a pass has seen it."""

    name: str
    label: str
    annotation: str
    effect: str
    # Whether the button is shown, by the resource's status.
    is_offered: Callable[[Object], bool] = lambda status: True


@dataclass(frozen=True)
class Simulator:
    """Stands in for a controller that the sandbox lacks: an object's new status, or None to leave it."""

    type: ObjectType
    status: Callable[[Object], Object | None]


@dataclass(frozen=True)
class Needs:
    """A resource in the same cluster that must be Ready first."""

    kind: str
    namespace: str
    name: str
    _: KW_ONLY
    # Where the spec asks for it, for error messages.
    field: str = "spec"
    # The installation creates it, with an empty spec, and deletes it once nothing needs it.
    provided: bool = False
