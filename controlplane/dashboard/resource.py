"""One resource's page: its state, its objects and the timeline of its name."""

from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from controlplane.dashboard import history, objects, offers, waves
from controlplane.dashboard.excerpts import excerpt
from controlplane.dashboard.pages import (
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
from controlplane.store.models import Resource, Revision
from controlplane.store.origins import Origin

LONGEST_LIST = 200
# The list of objects counts these itself, at the moment at which it shows them.
_COUNTS = ("status.objects", "status.healthy")


def show(request: HttpRequest, uid: UUID) -> HttpResponse:
    last = last_revision_or_404(request, uid)
    lives = history.lives_of(last)
    resource = granted_resources(request).select_related("work").filter(pk__in=lives).first()
    if (latest := resource.pk if resource else lives[0]) != uid:
        return redirect(f"{reverse('admin:resource', args=[latest])}?{request.GET.urlencode()}".rstrip("?"))
    timeline = history.timeline(request, dict.fromkeys(entries.SOURCES, Q(resource_uid__in=lives))) | {"life": uid}
    return _present(request, resource, timeline) if resource else _gone(request, last, timeline)


def _gone(request: HttpRequest, last: Revision, timeline: Object) -> HttpResponse:
    return page(
        request,
        "gone",
        last.subject,
        last=last,
        whole=revisions_of(request, last.resource_uid).filter(erased_at=None).defer("content", "diff").first(),
        may_restore=offers.previews_restore(request, last),
        manifest=excerpt(last.content),
        **timeline,
    )


def _present(request: HttpRequest, resource: Resource, timeline: Object) -> HttpResponse:
    document = representation.document(resource)
    rollout = waves.picture(request, resource) if waves.is_fleet(resource) else None
    columns = resource.provider.parent.columns if resource.provider else []
    owners = visible_resources(request).only("kind", "namespace", "name", "cluster")
    spec = dig(resource.spec, "template", "spec") or {} if rollout else resource.spec
    return page(
        request,
        "resource",
        str(resource) if resource.cluster.is_fleet else f"{resource} in {resource.cluster}",
        resource=resource,
        ready=resource.condition("Ready"),
        owner=owners.filter(pk=resource.owner_id).first() if resource.owner_id else None,
        keeper=keeper_of(resource),
        rollout=rollout,
        offered=offers.for_page(request, resource),
        columns=[(one.name, dig(document, *one.path.split("."))) for one in columns if one.path not in _COUNTS],
        images=_images_in(spec),
        reported=excerpt(
            {key: value[:LONGEST_LIST] if isinstance(value, list) else value for key, value in resource.status.items()}
        ),
        origin=Origin.of(resource),
        source=spec.get("source"),
        steps=[] if rollout else _steps(resource),
        objects=None if rollout else objects.arranged(resource),
        **timeline,
    )


def _images_in(spec: Object) -> list[str]:
    """Of its workloads. Where there is no source, they are the version that people know."""
    listed = spec.get("objects")
    pods = (dig(one, "spec", "template", "spec", "containers") for one in (listed if isinstance(listed, list) else []))
    images = (dig(container, "image") for some in pods if isinstance(some, list) for container in some)
    return list(dict.fromkeys(image for image in images if isinstance(image, str)))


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
