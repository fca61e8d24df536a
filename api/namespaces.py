"""The namespaces that hold resources or that a grant names, for clients that offer a choice of them."""

import zlib
from collections.abc import Iterator

from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response

from api import presentation, streams
from api.base import View
from api.discovery import Discovery
from controlplane.documents.values import Object
from controlplane.store.errors import Expired
from controlplane.store.filters import Selection
from controlplane.store.models import Resource

POLL_SECONDS = 2


def _document(name: str, version: int = 0) -> Object:
    metadata = {"name": name} | ({"resourceVersion": str(version)} if version else {})
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {"phase": "Active"}}


def _version_of(names: set[str]) -> int:
    """No history is kept, so a version only tells whether the list is still the same."""
    return zlib.crc32(" ".join(sorted(names)).encode()) + 1


def _table(view: View, documents: list[Object], metadata: Object) -> Object:
    rows = [presentation.row(view, [one["metadata"]["name"], one["status"]["phase"]], one) for one in documents]
    return presentation.table(["Name", "Status"], rows, metadata)


def _one(view: View, name: str, version: int = 0) -> Object:
    return _table(view, [_document(name, version)], {}) if presentation.wants_table(view) else _document(name, version)


class Namespace(Discovery):
    read_parameters = ("includeObject",)

    def get(self, request: Request, **route: str) -> Response:
        """kubectl asks after a 404, to see which of the two is missing. Here any namespace can hold resources."""
        return Response(_one(self, route["namespace"]))


class Namespaces(View):
    read_parameters = ("labelSelector", "fieldSelector", "limit", "includeObject", *streams.PARAMETERS)

    def get(self, request: Request, **route: str) -> HttpResponseBase:
        """Always whole, as Kubernetes allows a server that has no pages."""
        fields = {"metadata.name": "name"}
        self._selection = Selection(self.parameter("labelSelector"), self.parameter("fieldSelector"), fields)
        self._clusters = self.clusters()
        if self.flag("watch"):
            return _NamespaceStream(self).respond()
        names = self.names()
        version = _version_of(names)
        items, metadata = [_document(name, version) for name in sorted(names)], {"resourceVersion": str(version)}
        if presentation.wants_table(self):
            return Response(_table(self, items, metadata))
        return Response({"apiVersion": "v1", "kind": "NamespaceList", "metadata": metadata, "items": items})

    def names(self) -> set[str]:
        access, clusters = self.author.access, self._clusters
        rows = Resource.objects.filter(access.resources()).exclude(namespace="")
        rows = rows.filter(cluster__name__in=clusters) if clusters else rows
        here = (scope for scope in access.scopes if not (clusters and scope.cluster) or scope.cluster in clusters)
        names = {*rows.values_list("namespace", flat=True).distinct(), *(one.namespace or "default" for one in here)}
        return {name for name in names if self._selection.holds({}, {"name": name})}


class _NamespaceStream(streams.Stream):
    def __init__(self, view: Namespaces) -> None:
        super().__init__(view, "v1", "Namespace")
        self._read, self._names = view.names, set[str]()

    def _start(self) -> Iterator[list[bytes]]:
        stated, present = self._version, self._changes()
        if not self._wants_present and stated not in (0, self._version):
            raise Expired("The namespaces have changed; list again and watch from there.")
        yield present if self._wants_present else []

    def _follow(self) -> Iterator[list[bytes]]:
        return filter(None, (self._changes() for _ in self._polls(POLL_SECONDS)))

    def _changes(self) -> list[bytes]:
        before, self._names = self._names, self._read()
        self._version = _version_of(self._names)
        return [
            streams.line("DELETED" if name in before else "ADDED", _one(self._view, name, self._version))
            for name in sorted(before ^ self._names)
        ]
