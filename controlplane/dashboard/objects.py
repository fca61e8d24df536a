"""A resource's objects for its page: trouble first, and the rest by kind when there are many."""

from collections import Counter
from itertools import groupby

from controlplane.clusters.models import FLEET
from controlplane.dashboard import workloads
from controlplane.documents.values import Object
from controlplane.history import entries
from controlplane.store.models import Resource

# So many are listed without folding, and so many at all.
FEW, MOST = 20, 1000


def arranged(resource: Resource) -> Object:
    children = sorted(entries.child_documents(resource), key=lambda child: (_rank(child), child["kind"], child["name"]))
    shown = [_row(resource, child) for child in children[:MOST]]
    first = shown if len(shown) <= FEW else [child for child in shown[:FEW] if _rank(child) < 2]
    rest = sorted(shown[len(first) :], key=lambda child: child["kind"])
    kinds = [(kind, list(some)) for kind, some in groupby(rest, lambda child: child["kind"])]
    return {
        "counts": _counts(children),
        "first": first,
        "kinds": [(kind, _counts(some), some) for kind, some in kinds],
        "left_out": len(children) - len(shown),
    }


def _row(resource: Resource, child: Object) -> Object:
    namespace, cluster = child.get("namespace") or "", child.get("cluster") or ""
    is_said_above = child["health"] == "Unknown" and not cluster
    return child | {
        "key": "/".join([cluster, child["apiVersion"], child["kind"], namespace, child["name"]]),
        "title": child["name"] if namespace in ("", resource.namespace) else f"{namespace}/{child['name']}",
        "place": "" if cluster == FLEET else cluster,
        "words": "" if is_said_above else child["message"],
        "is_workload": workloads.is_workload(child),
    }


def _rank(child: Object) -> int:
    """One whose cluster is down has no trouble of its own."""
    is_calm = child["health"] in ("Current", "Unknown") and not child["drift"]
    return 2 if is_calm else 0 if child["health"] == "Failed" else 1


def _counts(children: list[Object]) -> list[tuple[str, int]]:
    return list(Counter(child["health"] for child in children).items())
