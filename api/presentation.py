"""Resources as the client asked for them: whole, or as the Table that kubectl prints."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.utils import timezone

from api.base import ALL_CLUSTERS, View
from controlplane.documents.values import Object, dig
from controlplane.kinds.declarations import Kind
from controlplane.kinds.embedded import LAST_APPLIED
from controlplane.store.models import SPEC, Resource
from controlplane.store.origins import without_rendered
from controlplane.store.representation import document, summary

_META = "meta.k8s.io/v1"


def wants_table(view: View) -> bool:
    return "as=Table" in view.request.headers.get("Accept", "").partition(",")[0]


def age(moment: datetime) -> str:
    seconds = max(0, int((timezone.now() - moment).total_seconds()))
    size, unit = next(
        (size, unit)
        for size, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
        if seconds >= 2 * size or size == 1
    )
    return f"{seconds // size}{unit}"


def table(columns: Sequence[str], rows: list[Object], metadata: Object, wide: Sequence[str] = ()) -> Object:
    definitions = [
        {
            "name": name,
            "type": "string",
            "format": "name" if name == "Name" else "",
            "description": "",
            "priority": int(name in wide),
        }
        for name in columns
    ]
    return {"apiVersion": _META, "kind": "Table", "metadata": metadata, "columnDefinitions": definitions, "rows": rows}


def row(view: View, cells: list[Any], whole: Object) -> Object:
    """kubectl takes the namespace and labels from the object, and with --sort-by anything."""
    partial = {"apiVersion": _META, "kind": "PartialObjectMetadata", "metadata": whole["metadata"]}
    return {"cells": cells, "object": whole if view.parameter("includeObject") == "Object" else partial}


class Presentation:
    def __init__(self, view: View, kind: Kind[Any, Any]) -> None:
        self._view = view
        self._kind = kind
        self._spans_clusters = view.kwargs.get("cluster") == ALL_CLUSTERS
        self._shows_spec = (
            not wants_table(view)
            or view.parameter("includeObject") == "Object"
            or any(column.path.startswith("spec") for column in kind.columns)
        )
        self.unused_fields = ["memory", "last_pass", "origin", *([] if self._shows_spec else ["spec"])]
        self.used_parts = {"spec": without_rendered(str(SPEC.column))} if kind.takes_source else {}
        if wants_table(view) and view.parameter("includeObject") != "Object":
            # kubectl's copy is as long as the spec, and no table shows it.
            self.used_parts["annotations"] = f"(annotations - '{LAST_APPLIED}')"

    def one(self, resource: Resource) -> Object:
        if wants_table(self._view):
            return self.many([resource], {"resourceVersion": str(resource.resource_version)})
        return self._document(resource)

    def many(self, resources: Sequence[Resource], metadata: Object) -> Object:
        if wants_table(self._view):
            own = [column.name for column in self._kind.columns]
            columns = ["Name", *(["Cluster"] if self._spans_clusters else []), "Ready", "State", *own, "Age", "Message"]
            return table(columns, list(map(self._row, resources)), metadata, wide=["Message"])
        items = list(map(self._document, resources))
        return {
            "apiVersion": self._kind.api_version,
            "kind": f"{self._kind.name}List",
            "metadata": metadata,
            "items": items,
        }

    def _document(self, resource: Resource) -> Object:
        whole = document(resource, self._shows_spec)
        if self._spans_clusters:
            whole["metadata"]["clusterName"] = resource.cluster.name
        return whole

    def _row(self, resource: Resource) -> Object:
        whole, ready = self._document(resource), resource.condition("Ready")
        status = ready["status"] if ready["observedGeneration"] == resource.generation else "Unknown"
        own = [dig(whole, *column.path.split(".")) for column in self._kind.columns]
        place = [resource.name, *([resource.cluster.name] if self._spans_clusters else [])]
        return row(
            self._view, [*place, status, resource.state, *own, age(resource.created_at), summary(resource)], whole
        )
