"""Where a resource's objects came from. Those of a source are stored in `spec.objects`, and shown apart."""

from typing import Any, Self

from controlplane.documents.values import Object, dig
from controlplane.kinds.declarations import Kind
from controlplane.kinds.followed import Followed
from controlplane.kinds.schema import Model
from controlplane.kinds.source import SourceStatus
from controlplane.store.installation import identity
from controlplane.store.models import Operation, Resource, Revision

SOURCE_READY = "SourceReady"
AWAITING = "DependencyNotReady"


class Inputs(Model):
    """All that a render depends on."""

    reads: list[str] = []
    digest: str = ""


class Hold(Model):
    """A rollback's. What the source held at that time: its inputs, or else the commit to take them from."""

    inputs: Inputs | None = None
    commit: str = ""
    # Or, by address, its pin. An empty one is for the next look to find.
    pins: dict[str, str] | None = None


class Obstacle(Model):
    reason: str
    message: str
    is_failure: bool = True
    # The one that does not render.
    commit: str | None = None


class Origin(Model):
    # Digests of `spec.source`: as it stands, and as it stood for the objects.
    wanted: str
    rendered: str = ""
    # Whether the last render was for an edit of the source, and not for a change in the repository.
    is_for_edit: bool = False
    inputs: Inputs = Inputs()
    commit: str = ""
    shown: SourceStatus = SourceStatus()
    # Of a Fleet: for each address that its members follow, the commit or chart version that they are given.
    pins: dict[str, str] | None = None
    # The clusters whose own access does not give them those.
    barred: list[str] | None = None
    # What its members follow now. `inputs.reads` has the keys of what they followed when it was last resolved.
    follows: list[Followed] | None = None
    # Of a GitSync: each document's file and line.
    places: list[str] | None = None
    hold: Hold | None = None
    obstacle: Obstacle | None = None

    @classmethod
    def of(cls, row: Resource | Revision) -> Self | None:
        return cls.from_document(row.origin) if row.origin else None

    @property
    def is_current(self) -> bool:
        return self.rendered == self.wanted

    @property
    def pinning(self) -> list[Any] | None:
        """It is content, so a change of it is a generation."""
        return None if self.pins is None else [self.pins, self.barred]

    @property
    def condition(self) -> tuple[str, str, str]:
        """SourceReady's status, reason and message."""
        if self.obstacle:
            return "False" if self.obstacle.is_failure else "Unknown", self.obstacle.reason, self.obstacle.message
        if not self.is_current:
            work = "fetched and rendered" if self.pins is None else "resolved"
            return "Unknown", "Rendering", f"The source is being {work}."
        if self.hold:
            return "True", "RolledBack", f"Rolled back to {self.shown.revision}, until the source next changes."
        if self.pins is not None:
            newest = f"The newest generation has {self.shown.revision}." if self.pins else "No member has a source."
            return "True", "Resolved", newest
        return "True", "Rendered", f"The objects are those of {self.shown.revision}."

    def but(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def for_history(self) -> Object:
        """Without anyone's words, which an erasure could not take out."""
        shown = SourceStatus(revision=self.shown.revision, digest=self.shown.digest)
        return self.but(shown=shown, hold=None, obstacle=None).to_document()


def is_sourced(kind: Kind[Any, Any], spec: Any) -> bool:
    return kind.takes_source and dig(spec, "source") is not None


def without_rendered(spec: str) -> str:
    """For SQL, of a kind that takes a source: a stored spec as it is shown."""
    return f"(CASE WHEN {spec} ? 'source' THEN {spec} - 'objects' ELSE {spec} END)"


def digest_of(spec: Object) -> str:
    return identity().digest([spec["source"] | {"interval": None}, spec.get("namespace")])


def after_edit(kind: Kind[Any, Any], spec: Object, origin: Origin | None) -> Origin | None:
    if not is_sourced(kind, spec):
        return None
    wanted = digest_of(spec)
    if origin is None:
        return Origin(wanted=wanted)
    return origin if origin.wanted == wanted else origin.but(wanted=wanted, hold=None, obstacle=None)


def with_its_render(revision: Revision) -> Revision:
    """An edit of the source is a revision of its own, and the objects that belong to it come in a later one.

    Returns that one if it was erased.
    """
    origin = Origin.of(revision)
    if origin is None or origin.is_current:
        return revision
    later = Revision.objects.filter(resource_uid=revision.resource_uid, number__gt=revision.number)
    first = later.filter(origin__rendered=origin.wanted).order_by("number").first()
    if first is None or (then := Origin.of(first)) is None:
        return revision
    if first.operation == Operation.RENDER and not then.is_for_edit:
        # The edit gave the objects that were there, and so had no revision for its render.
        revision.origin = origin.but(rendered=origin.wanted).to_document()
    elif first.erased_at:
        return first
    else:
        if origin.pins is None:
            revision.content["spec"]["objects"] = first.content["spec"]["objects"]
        revision.origin = then.but(wanted=origin.wanted).to_document()
    return revision


def after_rollback(resource: Resource, revision: Revision) -> Origin | None:
    now, then = Origin.of(resource), Origin.of(revision)
    if then is None or not then.is_current:
        return then
    if then.pins is not None:
        newest = ((now.pins or {}) | ((now.hold and now.hold.pins) or {})) if now else {}
        held = {address: newest.get(address, "") for address, pin in then.pins.items() if newest.get(address) != pin}
        return then.but(hold=Hold(pins=held) if held else None)
    if now and now.rendered == then.wanted:
        return then.but(hold=now.hold or Hold(inputs=now.inputs))
    is_same_branch = all(
        dig(resource.spec, "source", "git", key) == dig(revision.content, "spec", "source", "git", key)
        for key in ("url", "ref")
    )
    commit = (now.hold.commit if now.hold else now.commit) if now and now.is_current and is_same_branch else ""
    return then.but(hold=Hold(commit=commit))
