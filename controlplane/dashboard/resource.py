"""One resource's page: its state, its steps, its children and its timeline."""

from itertools import groupby
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from controlplane.accounts.models import Role
from controlplane.dashboard import history as history_pages
from controlplane.dashboard import waves, workloads
from controlplane.dashboard.excerpts import excerpt
from controlplane.dashboard.pages import (
    access_of,
    granted_resources,
    keeper_of,
    last_revision_or_404,
    page,
    revisions_of,
    visible_resources,
)
from controlplane.documents.values import Object, dig
from controlplane.engine.models import Run
from controlplane.history import entries
from controlplane.store import representation
from controlplane.store.authorisation import scope_of
from controlplane.store.models import Resource, Revision
from controlplane.store.origins import Origin
from controlplane.store.targets import Target

MOST_CHILDREN = 200


def show(request: HttpRequest, uid: UUID) -> HttpResponse:
    resource = granted_resources(request).select_related("work").filter(pk=uid).first()
    timeline = history_pages.timeline(request, dict.fromkeys(entries.SOURCES, Q(resource_uid=uid)))
    if resource is None:
        last = last_revision_or_404(request, uid)
        whole = revisions_of(request, uid).filter(erased_at=None).defer("content", "diff").first()
        return page(request, "gone", last.subject, last=last, whole=whole, manifest=excerpt(last.content), **timeline)
    access, document = access_of(request), representation.document(resource)
    rollout = waves.picture(request, resource) if waves.is_fleet(resource) else None
    children = [] if rollout else entries.child_documents(resource)
    columns = resource.provider.parent.columns if resource.provider else []
    actions = resource.provider.actions if resource.provider else []
    return page(
        request,
        "resource",
        str(resource),
        resource=resource,
        owner=visible_resources(request)
        .only("kind", "namespace", "name", "cluster")
        .filter(pk=resource.owner_id)
        .first()
        if resource.owner_id
        else None,
        keeper=keeper_of(resource),
        rollout=rollout,
        may_edit=access.allows(scope_of(Target.of(resource), Role.EDIT)),
        may_abandon=access.allows(scope_of(Target.of(resource), Role.ADMIN)),
        own_actions=[one for one in actions if one.is_offered(resource.status)],
        has_conflict=resource.condition("Ready").get("reason") == "Conflict",
        columns=[(column.name, dig(document, *column.path.split("."))) for column in columns],
        reported=excerpt(
            {key: value[:MOST_CHILDREN] if isinstance(value, list) else value for key, value in resource.status.items()}
        ),
        origin=Origin.of(resource),
        source=dig(resource.spec, "template", "spec", "source") if rollout else resource.spec.get("source"),
        undo_to=_undo_to(resource),
        steps=[] if rollout else _steps(resource),
        branches=_branches(resource, children),
        child_count=len(children),
        hidden_children=len(children) - MOST_CHILDREN,
        **timeline,
    )


def _undo_to(resource: Resource) -> int | None:
    """An edit of a source and its render are one change."""
    earlier = Revision.objects.filter(resource_uid=resource.pk, number__lt=resource.revision)
    if (origin := Origin.of(resource)) and origin.is_for_edit:
        is_edit = Q(origin__wanted=origin.rendered) & ~Q(origin__rendered=origin.rendered)
        earlier = earlier.filter(Q(origin=None) | ~is_edit)
    return earlier.order_by("-number").values_list("number", flat=True).first()


def _steps(resource: Resource) -> list[Object]:
    """As the last run left them. A pass that finds the same again stores no run."""
    run = Run.objects.filter(resource_uid=resource.pk).order_by("-time").defer("actions").first()
    recorded = {step["name"]: step for step in run.steps} if run else {}
    names = [step.name for step in resource.provider.steps] if resource.provider and not resource.deleted_at else []
    if stages := dig(resource.status, "release", "stages"):
        # They are shown apart, and stand for the steps while they last.
        names = names if all(stage["state"] == "Done" for stage in stages) else []
        staged = {stage["name"] for stage in stages}.difference(names)
        recorded = {name: step for name, step in recorded.items() if name not in staged}
    pending = {"outcome": "Done" if resource.is_ready else "Pending", "message": ""}
    steps = [pending | {"name": name} | recorded.get(name, {}) for name in dict.fromkeys([*names, *recorded])]
    ready = resource.condition("Ready")
    for step in steps:
        # The condition has the latest words.
        _, is_named, words = ready.get("message", "").partition(f"Step {step['name']}: ")
        step["message"] = words.partition("; Step ")[0] if is_named else step["message"]
    return steps


def _branches(resource: Resource, children: list[Object]) -> list[tuple[str, list[Object]]]:
    """By step. If there are too many to show, the healthy ones are left out first."""
    worst = sorted(children, key=lambda child: child["health"] == "Current" and not child["drift"])[:MOST_CHILDREN]
    worst = [child | {"is_workload": workloads.is_workload(child)} for child in worst]
    tops = resource.provider.steps if resource.provider else []
    places = {leaf.name: (index, top.name) for index, top in enumerate(tops) for leaf in top.walk()}

    def place(child: Object) -> tuple[int, str]:
        return places.get(child["step"], (len(tops), child["step"]))

    return [(name, list(members)) for (_, name), members in groupby(sorted(worst, key=place), place)]
