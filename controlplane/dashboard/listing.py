"""Lists of resources: of one kind, with its own columns, or of all."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, F, Q, QuerySet
from django.db.models.fields.json import KeyTransform
from django.http import HttpRequest, HttpResponse

from controlplane.dashboard.offers import Offers
from controlplane.dashboard.pages import access_of, page, visible_resources
from controlplane.documents.values import dig
from controlplane.engine.models import InventoryItem
from controlplane.history.search import named
from controlplane.kinds.registry import installed
from controlplane.store.errors import BadRequest
from controlplane.store.filters import Selection
from controlplane.store.models import Resource, State

PAGE = 50


def _exactly(request: HttpRequest, **fields: str) -> Q:
    return Q(*((field, value) for name, field in fields.items() if (value := request.GET.get(name, "").strip())))


def _matching(request: HttpRequest, search: str) -> QuerySet[Resource]:
    """Of any kind and in any state."""
    place = _exactly(request, cluster="cluster__name", namespace="namespace")
    rows = visible_resources(request).filter(Selection(request.GET.get("labels", "")).as_filter(), place)
    if search:
        owners = InventoryItem.objects.filter(named(search)).values("owner")
        is_at_version = Q(origin__shown__revision__startswith=search)
        rows = rows.filter(named(search) | Q(cluster__name=search) | Q(pk__in=owners) | is_at_version)
    return rows


def _value_at(path: str) -> Any:
    field, *keys = path.split(".")
    value: Any = F(field)
    for key in keys:
        value = KeyTransform(key, value)
    return value


def show(request: HttpRequest) -> HttpResponse:
    search, problem = request.GET.get("q", "").strip(), ""
    kind = request.GET.get("kind", "").strip()
    provider = installed().by_name(kind)
    columns = provider.parent.columns if provider else []
    try:
        rows = _matching(request, search)
    except BadRequest as refusal:
        rows, problem = Resource.objects.none(), str(refusal)
    rows = rows.filter(_exactly(request, state="state"))
    kinds = dict.fromkeys(filter(None, [kind]), 0) | dict(rows.values_list("kind").annotate(Count("pk")))
    rows = rows.filter(_exactly(request, kind="kind")).order_by("name", "namespace", "kind", "cluster__name")
    # The count is known, and only keys are sorted.
    shown = Paginator(range(kinds[kind] if kind else sum(kinds.values())), PAGE).get_page(request.GET.get("page"))
    keys = list(rows.values_list("pk", flat=True)[(shown.number - 1) * PAGE : shown.number * PAGE])
    # Only what the columns show is taken from the specs, which may be large.
    of_spec = {column.path: f"cell_{n}" for n, column in enumerate(columns) if column.path.startswith("spec.")}
    listed = visible_resources(request).filter(pk__in=keys).defer("memory", "spec").order_by(*rows.query.order_by)
    resources = list(listed.annotate(**{name: _value_at(path) for path, name in of_spec.items()}))
    offers = Offers(request, resources)
    items = InventoryItem.objects.filter(named(search), owner__in=keys if search else []).distinct("owner")
    matches = {item.owner_id: item for item in items.order_by("owner", "name").defer("observed", "applied_fields")}

    def cells(resource: Resource) -> list[object]:
        return [
            getattr(resource, of_spec[path]) if path in of_spec else dig({"status": resource.status}, *path.split("."))
            for path in (column.path for column in columns)
        ]

    return page(
        request,
        "list",
        f"{provider.parent.name} resources" if provider else "Resources",
        shown=shown,
        rows=[
            (one, zip((column.name for column in columns), cells(one), strict=True), matches.get(one.pk))
            for one in resources
        ],
        deletable={one.pk for one in resources if offers.allows(one, "delete")},
        has_versions=any(one.origin for one in resources),
        has_trouble=any(one.state != State.READY for one in resources),
        columns=columns,
        kinds=sorted(kinds.items()),
        total=sum(kinds.values()),
        clusters=access_of(request).clusters(),
        states=State.values,
        problem=problem,
        is_filtered=any(request.GET.values()),
    )
