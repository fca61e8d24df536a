"""What a step can ask for. The engine carries it out, withholds it during a pause, or rehearses it for a plan."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

from controlplane.clusters.references import ObjectRef
from controlplane.documents.values import Object
from controlplane.kinds.schema import Model


@dataclass(frozen=True)
class Apply:
    """Own this object and keep it so. A bare manifest means the same."""

    manifest: Object
    _: KW_ONLY
    # Another registered cluster than the resource's own.
    cluster: str = ""
    # False for an object that must not come back once it is gone.
    create: bool = True
    # Paths of fields that are set on creation and then left to others.
    ignore: Sequence[str] = ()
    # HealthChecks, of which the one for its kind judges it.
    health_checks: Sequence[Model] = ()
    # True to delete it and create it anew if an immutable field changes.
    replace: bool = False
    # For a kind with `hooks`: lower waves are applied, and healthy, first.
    wave: int = 0
    # For a child that is a resource: its own revision that held this manifest, to go back to with all that it rendered.
    rolls_back_to: int = 0


@dataclass(frozen=True)
class Delete:
    """Remove one of our own objects now. `why` ends the sentence "… was deleted, because"."""

    ref: ObjectRef
    why: str


@dataclass(frozen=True)
class Edit:
    """Change some fields of an object that was read, once, with a merge patch. It does not become ours."""

    live: Object
    patch: Object
    why: str


Intent = Apply | Delete | Edit
Rendered = Object | Intent | Iterable[Object | Intent] | None


def intents_in(rendered: Rendered) -> Iterable[Intent]:
    for one in [rendered] if isinstance(rendered, dict | Apply | Delete | Edit) else rendered or []:
        yield Apply(one) if isinstance(one, dict) else one
