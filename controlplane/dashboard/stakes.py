"""What an action on resources touches, in words for its page. Each takes one query at most."""

from collections.abc import Iterable, Sequence

from django.db.models import Exists, OuterRef, Q
from django.http import HttpRequest

from controlplane.clusters.models import FLEET
from controlplane.dashboard.pages import access_of
from controlplane.documents.wording import enumeration
from controlplane.engine.models import InventoryItem
from controlplane.store import authorisation
from controlplane.store.models import Dependency, Resource, describe
from controlplane.store.targets import Target


def where(clusters: Iterable[object]) -> str:
    """` in prod`, and nothing for what belongs to no cluster."""
    names = sorted(set(map(str, clusters)) - {FLEET})
    return f" in {enumeration(names)}" if names else ""


def placed(target: Target) -> str:
    return f"{target}{where([target.cluster])}"


def pauses(resources: Sequence[Resource]) -> list[str]:
    lines = []
    for resource in resources:
        if pause := resource.pause:
            until = f"{pause.until:%Y-%m-%d %H:%M} UTC" if pause.until else "someone resumes it"
            lines.append(f"{placed(Target.of(resource))}, until {until}: {pause.reason}")
    return lines


def dependents(request: HttpRequest, resources: Sequence[Resource]) -> list[str]:
    """Of these and of the resources that they own. Those outside the person's grants are only counted."""
    uids = [resource.pk for resource in resources]
    going = Resource.objects.filter(Q(pk__in=uids) | Q(owner__in=uids))
    is_needed = Exists(going.filter(**{field: OuterRef(field) for field in ("cluster", "kind", "namespace", "name")}))
    needs = (
        Dependency.objects.filter(is_needed, resource__deleted_at=None).exclude(field="").exclude(resource__in=going)
    )
    found = set(needs.values_list("cluster__name", "resource__kind", "resource__namespace", "resource__name"))
    seen = sorted(one for one in found if authorisation.may_see(access_of(request), one[0], one[1:]))
    hidden = [f"{len(found) - len(seen)} outside your grants"] if len(seen) < len(found) else []
    return [describe(*one[1:]) + where(one[:1]) for one in seen] + hidden


def inventory(resources: Sequence[Resource]) -> list[str]:
    items = InventoryItem.objects.filter(owner__in=[resource.pk for resource in resources])
    names = sorted(items.values_list("cluster__name", "kind", "namespace", "name"))
    return [describe(*one[1:]) + where(one[:1]) for one in names]
