"""The pages of the cluster registry."""

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.administration import audit, clusters
from controlplane.clusters.models import Cluster
from controlplane.dashboard.pages import access_of, author_of, page, visible_resources
from controlplane.engine.models import Watch
from controlplane.engine.plan import plans
from controlplane.store.errors import NotFound, Refusal


class PauseForm(forms.Form):
    reason = forms.CharField(max_length=2000, help_text="It is shown on every resource of the cluster.")


class RemovalForm(forms.Form):
    confirm = forms.CharField(required=False, help_text="The cluster's name, if it still has resources.")


def cluster_or_404(request: HttpRequest, name: str) -> Cluster:
    if cluster := access_of(request).cluster(name):
        return cluster
    raise NotFound("There is no such cluster, or you have no grant on it.")


def _managed(request: HttpRequest, name: str) -> Cluster:
    audit.require_superuser(author_of(request), "manage clusters")
    return cluster_or_404(request, name)


def show_all(request: HttpRequest) -> HttpResponse:
    counts = dict(visible_resources(request).values_list("cluster").annotate(Count("pk")))
    return page(
        request,
        "clusters",
        "Clusters",
        clusters=[(one, counts.get(one.pk, 0)) for one in access_of(request).clusters()],
    )


def show(request: HttpRequest, name: str) -> HttpResponse:
    cluster = cluster_or_404(request, name)
    watches = Watch.objects.filter(cluster=cluster) if access_of(request).is_superuser else Watch.objects.none()
    return page(
        request,
        "manage/cluster",
        f"Cluster {cluster}",
        cluster=cluster,
        credentials=cluster.endpoint.credentials.description,
        watches=watches.order_by("kind"),
        live=set(watches.live().values_list("pk", flat=True)),
    )


def check(request: HttpRequest, name: str) -> HttpResponse:
    cluster = _managed(request, name)
    return page(
        request,
        "manage/cluster_check",
        f"Connection to {cluster}",
        cluster=cluster,
        report=clusters.check(cluster, []),
    )


def pause(request: HttpRequest, name: str) -> HttpResponse:
    cluster, form = _managed(request, name), PauseForm(request.POST or None)
    if form.is_valid():
        clusters.set_paused(author_of(request), cluster, form.cleaned_data["reason"])
        return redirect("admin:cluster", name)
    action = {
        "label": "Pause",
        "effect": "Nothing is written to this cluster until it is resumed. Drift is still shown.",
    }
    return page(request, "confirm", f"Pause cluster {cluster}", form=form, action=action)


def resume(request: HttpRequest, name: str) -> HttpResponse:
    cluster = _managed(request, name)
    if request.method == "POST":
        clusters.set_paused(author_of(request), cluster, "")
        return redirect("admin:cluster", name)
    plan = plans.plan_cluster(author_of(request), cluster)
    effect = "This is what its resources will then do." if plan else "No resource would change anything in the cluster."
    return page(
        request,
        "confirm",
        f"Resume cluster {cluster}",
        form=forms.Form(),
        action={"label": "Resume", "effect": effect},
        plan=plan,
    )


def remove(request: HttpRequest, name: str) -> HttpResponse:
    cluster, form = _managed(request, name), RemovalForm(request.POST or None)
    try:
        if form.is_valid():
            clusters.remove(author_of(request), cluster, form.cleaned_data["confirm"] == name)
            messages.success(request, f"Removed the cluster {name}.")
            return redirect("admin:clusters")
    except Refusal as refusal:
        form.add_error("confirm", str(refusal))
    effect = (
        f"Its {cluster.resources.count()} resources and its grants are forgotten. Nothing in the cluster is touched."
    )
    return page(
        request,
        "confirm",
        f"Remove cluster {cluster}",
        form=form,
        action={"label": "Remove", "effect": effect, "is_final": True},
    )
