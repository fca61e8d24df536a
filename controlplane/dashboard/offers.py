"""May this person do this here, and would it work? One answer, for the buttons and for the pages behind them.

    offers = Offers(request, rows)      # At most two queries for "edit" and "delete", however many rows there are.
    offers.allows(row, "delete")        # A name of `actions.ACTIONS`, one of the kind's own actions, or "edit".
    offers.previews(row, "delete")      # Also for the role plan, which sees the plan and cannot save.
    offers.refusal(row, "delete")       # Why not, as the write path would say it.

A resource's page takes `offered=for_page(request, resource)`, for `parts/actions.html` and the timeline.
`OpenDecisions` answers for a Fleet's rollout.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Q
from django.http import HttpRequest
from django.urls import reverse
from pydantic import ValidationError

from controlplane.accounts.access import Scope
from controlplane.accounts.models import Role
from controlplane.clusters.models import FLEET
from controlplane.dashboard.pages import access_of, author_of
from controlplane.documents.values import Object
from controlplane.engine.inventory import transfers
from controlplane.engine.reconcile.conditions import ADOPTABLE
from controlplane.fleets.decisions import Fleet
from controlplane.fleets.registry import ClusterRow
from controlplane.fleets.schema import KIND, Phase
from controlplane.kinds.signals import Stall
from controlplane.store import authorisation, delegation
from controlplane.store.annotations import ADOPT, TAKEOVER
from controlplane.store.batches import being_deleted
from controlplane.store.errors import Conflict, Forbidden, NotFound, Refusal
from controlplane.store.models import Operation, Resource, Revision
from controlplane.store.origins import Origin
from controlplane.store.revisions import Author
from controlplane.store.targets import Target
from controlplane.store.writes import already_exists, require_pending_prune

# Their pages show a plan.
PLANNED = frozenset({"edit", "resume", "adopt", "rollback", "confirm", "delete"})


class Offers:
    def __init__(self, request: HttpRequest, resources: Sequence[Resource]) -> None:
        self._author = author_of(request)
        self._ties = delegation.Ties(resources)

    def refusal(self, resource: Resource, name: str) -> Refusal | None:
        return _refusal(lambda: self._check(self._author, resource, name))

    def allows(self, resource: Resource, name: str) -> bool:
        return self.refusal(resource, name) is None

    def previews(self, resource: Resource, name: str) -> bool:
        return _refusal(lambda: self._check(self._previewer(name), resource, name)) is None

    def require_page(self, resource: Resource, name: str) -> None:
        """Whoever lacks the rights does not get the page. Any other refusal is shown on it."""
        if isinstance(refusal := self.refusal(resource, name), Forbidden):
            with suppress(Conflict):
                try:
                    self._check(self._previewer(name), resource, name)
                except Forbidden:
                    raise refusal from None

    def _previewer(self, name: str) -> Author:
        return _planning(self._author) if name in PLANNED else self._author

    def _check(self, author: Author, resource: Resource, name: str) -> None:
        target = Target.of(resource)
        authorisation.require(author, Role.ADMIN if name == "abandon" else Role.EDIT, target)
        if name in ("edit", "rollback", "adopt", "delete") and resource.deleted_at:
            raise Conflict(f"{resource} is already being deleted.") if name == "delete" else being_deleted(resource)
        if name in ("edit", "rollback", "delete"):
            self._ties.refuse_hand_edit(author, resource)
        if name in ("edit", "rollback", "adopt", "confirm", "delete"):
            self._ties.require_reach(author, resource)
        match name:
            case "edit" | "rollback":
                _ = target.provider
            case "confirm":
                require_pending_prune(resource)
            case "resume" if not resource.pause:
                raise Conflict(f"{resource} is not paused{', but its cluster is' if resource.cluster.paused else ''}.")
            case "adopt":
                _require_adoptable(resource)
        for action in resource.provider.actions if resource.provider else []:
            if action.name == name and not action.is_offered(resource.status):
                raise Conflict(f"As {resource} stands, there is nothing for {action.label!r} to act on.")


def _refusal(check: Callable[[], object]) -> Refusal | None:
    try:
        check()
    except Refusal as refusal:
        return refusal
    return None


def _planning(author: Author) -> Author:
    return replace(author, access=author.access.for_planning())


def _require_adoptable(resource: Resource) -> None:
    if resource.annotations.get(ADOPT) in ("true", TAKEOVER):
        raise Conflict(f"{resource} already takes over what no other resource owns.")
    if (verdict := resource.condition(ADOPTABLE)).get("status") == "False":
        raise Conflict(verdict["message"])
    if resource.condition("Ready").get("reason") == "Conflict":
        return
    # While it is paused, no pass reports a conflict.
    with suppress(ValidationError, Stall):
        if resource.is_held and transfers.may_name_unowned(resource):
            return
    raise Conflict(f"{resource} wants no object that it could adopt.")


class OpenDecisions:
    """Each asks the very check that the decision makes. One that awaits its pass is not offered again."""

    def __init__(
        self, request: HttpRequest, resource: Resource, clusters: Mapping[str, ClusterRow] | None = None
    ) -> None:
        self._author = author_of(request)
        self._fleet: Fleet | None = None
        with suppress(Stall):
            self._fleet = Fleet(resource, clusters) if may_edit_fleets(request) else None

    def approval(self, wave: Object) -> bool:
        details = {"wave": wave["name"], "generation": wave.get("generation")}
        is_awaited = wave["phase"] == Phase.AWAITING_APPROVAL
        return is_awaited and self._is_open(Operation.APPROVE, details, Fleet.check_approval)

    def retry(self) -> bool:
        return self._is_open(Operation.RETRY, {}, Fleet.check_retry)

    def skip(self, cluster: str) -> bool:
        return self._is_open(Operation.SKIP, {"cluster": cluster}, Fleet.check_skip)

    def undo(self) -> int | None:
        """The generation that it would undo."""
        newest = self._fleet.undoable() if self._fleet else None
        return newest if self._is_open(Operation.UNDO, {"generation": newest}, Fleet.check_undo) else None

    def _is_open(self, operation: Operation, details: Object, check: Callable[..., Any]) -> bool:
        if self._fleet is None:
            return False
        try:
            check(self._fleet, self._author, **details)
        except Refusal:
            return False
        return not self._fleet.made_already(operation, details)


def may_edit_fleets(request: HttpRequest) -> bool:
    return access_of(request).allows(Scope(Role.EDIT, FLEET, "", KIND))


def target_to_restore(request: HttpRequest, last: Revision) -> Target:
    """Raises unless the person may at least see the plan of restoring it."""
    cluster = access_of(request).place(last.cluster)
    if cluster is None or not last.group:
        raise NotFound(f"{last.subject} is not a resource of a registered cluster.")
    target = Target(cluster, last.group, last.kind, last.namespace, last.name)
    if _refusal(lambda: authorisation.require(_planning(author_of(request)), Role.EDIT, target)):
        authorisation.require(author_of(request), Role.EDIT, target)
    return target


def refusal_to_restore(request: HttpRequest, target: Target) -> Refusal | None:
    return _refusal(lambda: authorisation.require(author_of(request), Role.EDIT, _restorable(target)))


def previews_restore(request: HttpRequest, last: Revision) -> bool:
    return _refusal(lambda: _restorable(target_to_restore(request, last))) is None


def _restorable(target: Target) -> Target:
    delegation.require_right_place(target)
    if target.rows().exists():
        raise already_exists(target)
    return target


@dataclass(frozen=True)
class Button:
    label: str
    url: str
    tone: str


@dataclass(frozen=True)
class Undo:
    # The revision that last changed the spec, and the one to go back to.
    edit: int
    to: int


@dataclass(frozen=True)
class Offered:
    buttons: list[Button]
    may_roll_back: bool
    may_pause: bool
    undo: Undo | None


def for_page(request: HttpRequest, resource: Resource) -> Offered:
    offers = Offers(request, [resource])
    own = resource.provider.actions if resource.provider else []
    candidates = [
        ("edit", "Edit", "primary"),
        ("resume", "Resume", "") if resource.pause else ("pause", "Pause", ""),
        ("reconcile", "Reconcile", ""),
        ("confirm", "Confirm pruning", "danger"),
        ("adopt", "Adopt", ""),
        *((action.name, action.label, "") for action in own),
        ("abandon", "Abandon", "danger"),
        ("delete", "Delete", "danger"),
    ]
    buttons = []
    for name, label, tone in candidates:
        url = reverse("admin:edit", args=[resource.pk]) if name == "edit" else url_of(resource, name)
        if (refusal := offers.refusal(resource, name)) is None:
            buttons.append(Button(label, url, tone))
        elif isinstance(refusal, Forbidden) and offers.previews(resource, name):
            buttons.append(Button(f"Preview: {label}", url, ""))
    may_roll_back = offers.previews(resource, "rollback")
    return Offered(buttons, may_roll_back, offers.allows(resource, "pause"), _undo(resource) if may_roll_back else None)


def url_of(resource: Resource, name: str) -> str:
    return reverse("admin:act", args=[resource.pk, name])


def _undo(resource: Resource) -> Undo | None:
    """Pauses, labels and decisions come after the edit without a generation of their own."""
    revisions = Revision.objects.filter(resource_uid=resource.pk)
    edit = revisions.filter(generation=resource.generation).order_by("number").values("number", "operation").first()
    if edit is None or edit["operation"] not in (Operation.UPDATE, Operation.RENDER, Operation.ROLLBACK):
        return None
    earlier = revisions.filter(number__lt=edit["number"])
    if (origin := Origin.of(resource)) and origin.is_for_edit:
        # An edit of a source and its render are one change.
        is_edit = Q(origin__wanted=origin.rendered) & ~Q(origin__rendered=origin.rendered)
        earlier = earlier.filter(Q(origin=None) | ~is_edit)
    before = earlier.order_by("-number").values("number", "erased_at").first()
    return Undo(edit["number"], before["number"]) if before and not before["erased_at"] else None
