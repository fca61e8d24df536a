"""The declaration of a kind: its schema, what it owns and watches, and its ordered steps."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Generic

from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents import names
from controlplane.documents.values import Object
from controlplane.kinds.context import Child, Context, Parent, SpecT, StatusT
from controlplane.kinds.declarations import ANYTHING, Action, Kind, Needs, Owns, Simulator, Watches
from controlplane.kinds.intents import Apply, Rendered
from controlplane.kinds.predicates import Predicate, any_change
from controlplane.kinds.releases import Staged
from controlplane.kinds.schema import Model
from controlplane.kinds.signals import FieldError

ENGINE_STATUS_FIELDS = frozenset({"conditions", "observedGeneration"})
# The condition that the engine sets for an `atomic` kind.
SAVED = "Saved"


@dataclass(frozen=True)
class Step(Generic[SpecT, StatusT]):
    """A leaf that renders children, or a group of sub-steps. docs/kinds-reference.md describes each field."""

    name: str
    _: KW_ONLY
    steps: Sequence["Step[SpecT, StatusT]"] = ()
    render: Callable[[Context[SpecT, StatusT]], Rendered] | None = None
    observe: Callable[[Context[SpecT, StatusT], Child], None] | None = None
    ready: Callable[[Context[SpecT, StatusT], Child], bool] | None = None
    delete: Callable[[Context[SpecT, StatusT]], Rendered] | None = None
    default: Callable[[Parent[SpecT]], None] | None = None
    validate_create: Callable[[Parent[SpecT]], Iterable[FieldError]] | None = None
    validate_update: Callable[[Parent[SpecT], Parent[SpecT]], Iterable[FieldError]] | None = None
    validate: Callable[[Parent[SpecT]], Iterable[FieldError]] | None = None
    yields_to_others: bool = False
    created_event: str = ""
    failure: str = ""
    # For top-level steps only.
    each: Callable[[Context[SpecT, StatusT]], Iterable[str]] | None = None
    finish: Callable[[Context[SpecT, StatusT], str | None], None] | None = None
    gates: bool = True
    keeps_going: bool = False

    def walk(self) -> Iterator["Step[SpecT, StatusT]"]:
        """This step, then its sub-steps, in order."""
        yield self
        for step in self.steps:
            yield from step.walk()


@dataclass(frozen=True, kw_only=True)
class Provider(Generic[SpecT, StatusT]):
    """docs/kinds-reference.md describes each field."""

    agent: str
    parent: Kind[SpecT, StatusT]
    steps: Sequence[Step[SpecT, StatusT]]
    owns: Sequence[Owns] = ()
    watches: Sequence[Watches] = ()
    when: Predicate = any_change
    renders_from_spec: bool = False
    atomic: bool = False
    finalizer: str | None = None
    reaches_cluster: bool = False
    accounts_in: Callable[[], Iterable[tuple[str, str]]] = tuple
    adopts: Callable[[Context[SpecT, StatusT], Object], bool] | None = None
    releases: Callable[[Context[SpecT, StatusT], Object], str | None] | None = None
    needs: Callable[[Parent[SpecT]], Iterable[Needs]] | None = None
    declares: Callable[[Parent[SpecT]], Iterable[ObjectRef]] | None = None
    hooks: Callable[[Context[SpecT, StatusT]], Sequence[Apply]] | None = None
    reaches: Callable[[Parent[SpecT]], Iterable[ObjectRef]] | None = None
    pins: Callable[[Parent[SpecT]], Sequence[tuple[ObjectRef, Object]] | None] | None = None
    # For our kinds of no cluster: given the engine's Subject and the Author, the fields of a plan's entry.
    planner: Callable[..., Object] | None = None
    max_prune: Callable[[Parent[SpecT]], int | str] | None = None
    progress_deadline: Callable[[Parent[SpecT]], float | None] | None = None
    acts_as: Callable[[Parent[SpecT]], str] | None = None
    relies_on: Sequence[str] = ()
    runs_pods: bool = False
    permissions: Sequence[Object] = ()
    when_forbidden: str = ""
    actions: Sequence[Action] = ()
    simulators: Sequence[Simulator] = ()
    example: Object | None = None
    tier: Callable[[ObjectType], Hashable] | None = None

    def __post_init__(self) -> None:
        if problems := list(self._problems()):
            raise ValueError(f"provider {self.agent}: {'; '.join(problems)}")

    @property
    def is_confined(self) -> bool:
        """Whether a resource's children all lie in its own namespace."""
        return self.parent.namespaced and not self.reaches_cluster

    def walk(self) -> Iterator[Step[SpecT, StatusT]]:
        for step in self.steps:
            yield from step.walk()

    def owned(self, object_type: ObjectType) -> Owns | None:
        return self._owned.get(object_type.group_kind) or self._owned_otherwise

    @cached_property
    def _owned(self) -> dict[tuple[str, str], Owns]:
        return {owns.group_kind: owns for owns in reversed(self.owns)}

    @cached_property
    def _owned_otherwise(self) -> Owns | None:
        if ANYTHING in self.owns:
            return ANYTHING
        return next((owns for owns in self.owns if owns.kind == "*" and self.parent.clusterless), None)

    def watched(self, object_type: ObjectType) -> Watches | None:
        return next((watch for watch in self.watches if watch.group_kind == object_type.group_kind), None)

    def _problems(self) -> Iterator[str]:
        kind = self.parent
        for label, text, check in (
            ("group", kind.group, names.dns_subdomain),
            ("version", kind.version, names.dns_label),
            ("plural", kind.plural, names.dns_label),
            ("finalizer", self.finalizer or "none", names.label_key),
        ):
            try:
                check(text)
            except ValueError as error:
                yield f"the {label} {error}"
        if not (issubclass(kind.spec, Model) and issubclass(kind.status, Model)):
            yield "spec and status must be subclasses of reconcilers.Model"
            return
        status_fields = kind.status.model_fields.values()
        if any(field.is_required() for field in status_fields):
            yield "every status field needs a default"
        if ENGINE_STATUS_FIELDS & {field.alias for field in status_fields}:
            yield "the engine writes status.conditions and status.observedGeneration"
        if self.hooks and not (self.renders_from_spec and issubclass(kind.status, Staged)):
            yield "hooks need renders_from_spec, and a status that subclasses Staged"
        if self.atomic and not (kind.clusterless and kind.takes_manifests and self.declares):
            yield "atomic needs declares, and a clusterless kind that takes manifests"
        step_names = [step.name for step in self.walk()]
        if len(set(step_names)) < len(step_names):
            yield "step names must be unique"
        inner = [sub for step in self.walk() for sub in step.steps]
        if any(step.each or step.finish or step.keeps_going or not step.gates for step in inner):
            yield "each, finish, gates and keeps_going are for top-level steps"
