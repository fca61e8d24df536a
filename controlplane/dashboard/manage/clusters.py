"""The pages of the cluster registry."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from controlplane.administration import audit, clusters, dependents
from controlplane.clusters.models import Cluster, Reachability
from controlplane.dashboard.confirmations import Done, Question, answering_repeats, confirm
from controlplane.dashboard.manage import lists, scopes
from controlplane.dashboard.pages import access_of, author_of, page, visible_resources
from controlplane.dashboard.templatetags.dashboard import badge
from controlplane.documents.values import Object
from controlplane.engine.models import Watch
from controlplane.engine.plan import plans
from controlplane.store.errors import BadRequest, Conflict, NotFound
from controlplane.store.filters import Selection
from controlplane.store.models import State

_STATES = {**{health: Q(health=health) for health in Reachability.values}, "Paused": ~Q(paused="")}
_TROUBLES = [State.FAILING, State.STALLED]


class Clusters(lists.Listing):
    model, row_page, is_live = Cluster, "cluster", True
    list_display = ["name", "state", "label_list", "version", "resource_count"]
    list_filter = [lists.by_case("state", _STATES), lists.by_field("version", "kubernetes_version")]
    search_fields = ["name", "server", "labels"]
    search_help_text = "Name, server, or labels such as env=prod"
    when_empty = "None yet. A superuser registers clusters, and a grant lets you see them."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Cluster]:
        return access_of(request).clusters()

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if not set(search_term) & set("=!("):
            return super().get_search_results(request, queryset, search_term)
        try:
            return queryset.filter(Selection(search_term).as_filter()), False
        except BadRequest as refusal:
            messages.error(request, str(refusal))
            return queryset.none(), False

    def buttons(self, request: HttpRequest) -> Mapping[str, str]:
        return {"Register a cluster": "admin:register"} if access_of(request).is_superuser else {}

    def prepare(self, request: HttpRequest, rows: list[Any]) -> None:
        resources = visible_resources(request).filter(cluster__in=rows).values_list("cluster")
        counts = resources.annotate(every=Count("pk"), troubled=Count("pk", filter=Q(state__in=_TROUBLES)))
        self.counts = {key: numbers for key, *numbers in counts}

    @admin.display(ordering="health")
    def state(self, cluster: Cluster) -> str:
        notes = [(cluster.health, cluster.health_message)]
        notes += [(word, why) for word, why in (("Paused", cluster.paused), ("Warning", cluster.warning)) if why]
        return format_html_join(" ", "{} {}", ((badge(word), why) for word, why in notes))

    @admin.display(description="Labels")
    def label_list(self, cluster: Cluster) -> str:
        return lists.listed([f"{key}={value}" for key, value in cluster.labels.items()], "none")

    @admin.display(description="Kubernetes", ordering="kubernetes_version")
    def version(self, cluster: Cluster) -> str:
        return cluster.kubernetes_version or "unknown"

    @admin.display(description="Resources")
    def resource_count(self, cluster: Cluster) -> str:
        count, troubled = self.counts.get(cluster.pk, (0, 0))
        every = lists.link(count, "resources", query={"cluster": cluster.name})
        trouble = format_html('<span class="cp-badge cp-bad">{} failing or stalled</span>', troubled)
        return format_html("{} {}", every, trouble if troubled else "")


class PauseForm(forms.Form):
    reason = forms.CharField(max_length=2000, help_text="It is shown on every resource of the cluster.")


class RemovalForm(forms.Form):
    confirm = forms.CharField(label="The cluster's name", required=False, help_text="Type it to confirm.")


def cluster_or_404(request: HttpRequest, name: str) -> Cluster:
    if cluster := access_of(request).cluster(name):
        return cluster
    raise NotFound("There is no such cluster, or you have no grant on it.")


def _managed(request: HttpRequest, name: str) -> Cluster:
    audit.require_superuser(author_of(request), "manage clusters")
    return cluster_or_404(request, name)


def show(request: HttpRequest, name: str) -> HttpResponse:
    cluster = cluster_or_404(request, name)
    watches = Watch.objects.filter(cluster=cluster) if access_of(request).is_superuser else Watch.objects.none()
    return page(
        request,
        "manage/cluster",
        f"Cluster {cluster}",
        cluster=cluster,
        credentials=cluster.endpoint.credentials.description,
        watches=watches.order_by("kind").described(),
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


def _pause_of(cluster: Cluster) -> str:
    """Under a lock, so that it is still so when the confirmation acts."""
    return (
        Cluster.objects.select_for_update(no_key=True).filter(pk=cluster.pk).values_list("paused", flat=True).first()
        or ""
    )


def pause(request: HttpRequest, name: str) -> HttpResponse:
    cluster, home = _managed(request, name), reverse("admin:cluster", args=[name])

    def facts() -> Object:
        reason = _pause_of(cluster)
        return {"affected": {"It is paused already, and your reason replaces this one": [reason] if reason else []}}

    def act(entered: Object) -> Done:
        clusters.set_paused(author_of(request), cluster, entered["reason"])
        return Done(f"Paused the cluster {name}.", home)

    effect = "Nothing is written to this cluster until it is resumed. Drift is still shown."
    question = Question(f"Pause cluster {name}", "Pause", effect, home)
    return confirm(request, question, facts, act, form=PauseForm(request.POST or None))


@answering_repeats
def resume(request: HttpRequest, name: str) -> HttpResponse:
    cluster, home = _managed(request, name), reverse("admin:cluster", args=[name])
    if not cluster.paused:
        return Done(f"The cluster {name} is not paused.", home, messages.INFO).respond(request)

    def facts() -> Object:
        revisions = cluster.resources.order_by("pk").values_list("pk", "revision")
        return {
            "affected": {"Why it is paused": [_pause_of(cluster)]},
            "revisions": [f"{uid}/{number}" for uid, number in revisions],
        }

    def act(entered: Object) -> Done:
        clusters.set_paused(author_of(request), cluster, "")
        return Done(f"Resumed the cluster {name}.", home)

    question = Question(
        f"Resume cluster {name}", "Resume", "Writes to it start again.", home, template="manage/cluster_resume"
    )
    return confirm(
        request, question, facts, act, preview=lambda: {"plan": plans.plan_cluster(author_of(request), cluster)}
    )


@answering_repeats
def remove(request: HttpRequest, name: str) -> HttpResponse:
    cluster, home = _managed(request, name), reverse("admin:clusters")

    def facts() -> Object:
        found = dependents.of(cluster)
        affected = {
            "Tokens that are revoked": map(scopes.described, found.tokens),
            "Grants that are withdrawn": map(scopes.described, found.grants),
            "Repositories that go on naming it, and would admit a new cluster of that name": found.repositories,
            "Notifiers that go on naming it, and hear no more of it": found.notifiers,
            "Role bindings that stay in force in the cluster, until you delete them there": found.bindings,
            "Resources elsewhere that manage something in it": found.outsiders,
            "Resources that are forgotten": visible_resources(request)
            .filter(cluster=cluster)
            .select_related(None)
            .only("kind", "namespace", "name")
            .order_by("kind", "namespace", "name"),
        }
        return {"affected": {heading: list(map(str, rows)) for heading, rows in affected.items()}, "key": cluster.pk}

    def act(entered: Object) -> Done:
        is_confirmed = entered.get("confirm") == name
        if not is_confirmed and cluster.resources.exists():
            raise Conflict(f"Nothing was removed. It still has resources, so type its name, {name}, to confirm.")
        clusters.remove(author_of(request), cluster, is_confirmed)
        return Done(f"Removed the cluster {name}.", home)

    effect = "Its entry and credentials are deleted. Nothing in the cluster is touched, so what runs there runs on."
    form = RemovalForm(request.POST or None) if cluster.resources.exists() else None
    return confirm(
        request, Question(f"Remove cluster {name}", "Remove", effect, home, is_final=True), facts, act, form=form
    )
