"""The declaration of a kind: its schema, what it owns, and its ordered steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Generic

from controlplane.clusters.references import ObjectType
from controlplane.documents import names
from controlplane.documents.values import Object
from controlplane.kinds.context import Child, Context, Parent, SpecT, StatusT
from controlplane.kinds.schema import Model
from controlplane.kinds.signals import FieldError

ENGINE_STATUS_FIELDS = frozenset({"conditions", "observedGeneration"})


@dataclass(frozen=True)
class Column:
    """A value shown in lists, by its dotted path in the resource, such as `spec.replicas`."""

    name: str
    path: str


@dataclass(frozen=True)
class Owns(ObjectType):
    """A kind that steps may render, with the dotted paths of any secret values in it."""

    sensitive: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[SpecT, StatusT]):
    """`immutable` and `generated` are dotted paths in the spec.

    A generated field that an update leaves out keeps its stored value instead of being defaulted anew.
    """

    group: str
    version: str
    name: str
    plural: str
    spec: type[SpecT]
    status: type[StatusT]
    namespaced: bool = True
    columns: Sequence[Column] = ()
    immutable: Sequence[str] = ()
    generated: Sequence[str] = ()

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"


@dataclass(frozen=True)
class Step(Generic[SpecT, StatusT]):
    """A leaf that renders children, or a group of sub-steps. docs/kinds.md describes each hook."""

    name: str
    _: KW_ONLY
    steps: Sequence["Step[SpecT, StatusT]"] = ()
    render: Callable[[Context[SpecT, StatusT]], Object | Iterable[Object] | None] | None = None
    observe: Callable[[Context[SpecT, StatusT], Child], None] | None = None
    ready: Callable[[Context[SpecT, StatusT], Child], bool] | None = None
    delete: Callable[[Context[SpecT, StatusT]], None] | None = None
    default: Callable[[Parent[SpecT]], None] | None = None
    validate_create: Callable[[Parent[SpecT]], Iterable[FieldError]] | None = None
    validate_update: Callable[[Parent[SpecT], Parent[SpecT]], Iterable[FieldError]] | None = None

    def walk(self) -> Iterator["Step[SpecT, StatusT]"]:
        """This step, then its sub-steps, in order."""
        yield self
        for step in self.steps:
            yield from step.walk()


@dataclass(frozen=True, kw_only=True)
class Provider(Generic[SpecT, StatusT]):
    """`agent` is the source of events. `finalizer` is on each resource from its creation until clean-up."""

    agent: str
    parent: Kind[SpecT, StatusT]
    steps: Sequence[Step[SpecT, StatusT]]
    owns: Sequence[Owns] = ()
    finalizer: str | None = None
    example: Object | None = None

    def __post_init__(self) -> None:
        if problems := list(self._problems()):
            raise ValueError(f"provider {self.agent}: {'; '.join(problems)}")

    def walk(self) -> Iterator[Step[SpecT, StatusT]]:
        for step in self.steps:
            yield from step.walk()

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
        step_names = [step.name for step in self.walk()]
        if len(set(step_names)) < len(step_names):
            yield "step names must be unique"
