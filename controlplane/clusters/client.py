"""The cluster adapter: every read and write of a cluster object goes through here, as raw JSON."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from controlplane.clusters.discovery import Discovery, Route
from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.errors import ApiError, ClusterError, UnknownKind
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.clusters.transport import Transport
from controlplane.documents.values import Object, dig, merge_patch
from controlplane.documents.writing import to_apply_body

FIELD_MANAGER = "controlplane"
# Holds the fields of an object that was made by a POST, until an apply takes them over.
_CREATOR = "controlplane-create"
_TAKEOVER_ATTEMPTS = 8
PAGE_SIZE = 500

OnWarning = Callable[[ObjectRef, str], None]


class ClusterClient:
    def __init__(self, endpoint: Endpoint, label: str = "") -> None:
        self.transport = Transport(endpoint, label)
        self.discovery = Discovery(self.transport)
        self._write_options = {"fieldManager": FIELD_MANAGER}
        self._on_warning: OnWarning | None = None
        self._fence: Callable[[], object] | None = None

    def variant(
        self,
        *,
        user: str = "",
        dry_run: bool = False,
        read_seconds: float = 0,
        on_warning: OnWarning | None = None,
        overlaps: bool = False,
        fence: Callable[[], object] | None = None,
    ) -> "ClusterClient":
        """A client that impersonates a user, whose writes the server checks and discards, or that waits less.

        `on_warning` gets each warning that the server sends on a write, also on one that it refuses. One that
        `overlaps` lets other jobs of `overlap.run` go on during a request. Discovery never does, so it is asked once.
        `fence` is called before each further write where one call takes several.
        """
        if not (user or dry_run or read_seconds or on_warning or overlaps or fence):
            return self
        other = copy.copy(self)
        other.transport = self.transport.variant(user, read_seconds, overlaps)
        other.discovery = self.discovery.impatient(read_seconds) if read_seconds else self.discovery
        other._on_warning = on_warning or self._on_warning
        other._fence = fence or self._fence
        if dry_run:
            other._write_options = self._write_options | {"dryRun": "All"}
        return other

    def get(self, ref: ObjectRef) -> Object | None:
        """None only when the API server says that there is no such object, or none can have that kind or name."""
        if ref.name in (".", "..") or {"/", "%"} & set(ref.name):
            return None
        try:
            return self._get(ref)
        except ApiError as error:
            if error.code != 404:
                raise
            # The route is gone, not the object: a CRD was removed or its version retired.
            self.discovery.forget()
            return self._get(ref)

    def _get(self, ref: ObjectRef) -> Object | None:
        try:
            return self.transport.request("GET", self._path(ref))
        except UnknownKind:
            self.discovery.confirm_absent(ref.type)
            return None
        except ApiError as error:
            if error.says_absent(ref.name):
                return None
            raise

    def create(self, manifest: Object) -> Object:
        """Apply only if absent. No stored object has version 1, so an existing one gives 409."""
        try:
            return self.apply(_with_metadata(manifest, resourceVersion="1"))
        except ApiError as error:
            # Some aggregated APIs, such as Calico's, refuse a version on a new object, or apply only to existing ones.
            refuses_version = error.code != 409 and "resourceversion" in error.message.lower()
            if not (refuses_version or error.says_absent(manifest["metadata"]["name"])):
                raise
        return self._post(manifest)

    def _post(self, manifest: Object) -> Object:
        ref = ObjectRef.of(manifest)
        query = self._write_options | {"fieldManager": _CREATOR, "fieldValidation": "Strict"}
        self._fence_again()
        try:
            live = self._write(ref, "POST", self.discovery.route(ref.type).path(ref.namespace), query, manifest)
        except ApiError as error:
            raise replace(error, reason="Conflict") if error.reason == "AlreadyExists" else error from None
        self._fence_again()
        try:
            return live if "dryRun" in query else self.update(manifest, live["metadata"]["uid"])
        except ApiError as error:
            # No longer an ApiError, which would tell the caller that nothing was made.
            raise ClusterError(f"it was created, but then could not be applied: {error}") from None

    def update(self, manifest: Object, uid: str) -> Object:
        """Apply only to the object with this uid."""
        for _ in range(_TAKEOVER_ATTEMPTS):
            live = self.apply(_with_metadata(manifest, uid=uid))
            if "dryRun" in self._write_options or not (entries := _with_creation_ours(live)):
                return live
            metadata = {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries}
            self._fence_again()
            try:
                self.patch(ObjectRef.of(manifest), {"metadata": metadata})
            except ApiError as error:
                # A new object's controller is quick to write its status.
                if error.reason != "Conflict":
                    raise
            self._fence_again()
        raise ClusterError("it keeps changing while we take over its fields")

    def _fence_again(self) -> None:
        if self._fence and "dryRun" not in self._write_options:
            self._fence()

    def apply(self, manifest: Object) -> Object:
        ref = ObjectRef.of(manifest)
        path = self.discovery.route(ref.type).path(ref.namespace, ref.name)
        query = self._write_options | {"force": "true", "fieldValidation": "Strict"}
        body = to_apply_body(manifest)
        return self._write(ref, "PATCH", path, query, body, "application/apply-patch+yaml")

    def patch(self, ref: ObjectRef, patch: Object, subresource: str = "") -> Object:
        """A JSON merge patch. A uid or resourceVersion in it acts as a precondition."""
        path = self._path(ref) + (f"/{subresource}" if subresource else "")
        return self._write(ref, "PATCH", path, self._write_options, patch, "application/merge-patch+json")

    def delete(self, ref: ObjectRef, uid: str, version: str = "") -> bool:
        """Ask for the object with this uid to go. True if the server says that it has; finalizers may keep it.

        With a `version`, it raises a Conflict if the object has changed since.
        """
        preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
        options: Object = {"preconditions": preconditions, "propagationPolicy": "Background"}
        if "dryRun" in self._write_options:
            options["dryRun"] = ["All"]
        try:
            answer = self._write(
                ref, "DELETE", self._path(ref), {"dryRun": "All"} if "dryRun" in options else {}, options
            )
        except ApiError as error:
            if error.reason != "NotFound" and (version or error.reason != "Conflict"):
                raise
            return False
        # One that stays for now is answered with the object itself.
        return (answer.get("kind"), answer.get("status"), dig(answer, "details", "uid")) == ("Status", "Success", uid)

    def log(self, pod: ObjectRef, container: str, lines: int, most_bytes: int, is_previous: bool) -> str:
        """The last lines of a container's current run, or of the one before."""
        query = {"container": container, "tailLines": str(lines), "limitBytes": str(most_bytes)}
        return self.transport.text(f"{self._path(pod)}/log", query | {"previous": str(is_previous).lower()})

    def pages(
        self, object_type: ObjectType, namespace: str = "", selector: str = "", fields: str = ""
    ) -> Iterator[Object]:
        """The pages of one consistent list. An expired page raises 410, and the list must start over."""
        route = self.discovery.route_in_any_version(object_type)
        query = page_query(selector, fields)
        while True:
            page = complete_page(self.transport.request("GET", route.path(namespace), query), route, object_type)
            yield page
            if not (more := dig(page, "metadata", "continue")):
                return
            query["continue"] = more

    def _write(
        self,
        ref: ObjectRef,
        method: str,
        path: str,
        query: dict[str, str],
        body: Object | bytes,
        content_type: str = "application/json",
    ) -> Object:
        on_warning = partial(self._on_warning, ref) if self._on_warning else None
        return self.transport.request(method, path, query, body, content_type, on_warning=on_warning)

    def _path(self, ref: ObjectRef) -> str:
        return self.discovery.route_in_any_version(ref.type).path(ref.namespace, ref.name)


def page_query(selector: str, fields: str = "") -> dict[str, str]:
    return {"limit": str(PAGE_SIZE), "labelSelector": selector} | ({"fieldSelector": fields} if fields else {})


def complete_page(page: Object, route: Route, object_type: ObjectType) -> Object:
    """The items of a built-in kind lack their type."""
    type_fields = {"apiVersion": route.api_version, "kind": object_type.kind}
    return page | {"items": [type_fields | item for item in page.get("items") or []]}


def _with_creation_ours(live: Object) -> list[Object] | None:
    """The managed fields with those of our POST under our apply. Shared with it, no field could ever be dropped."""
    entries = live["metadata"].get("managedFields") or []
    posted = next((entry for entry in entries if entry.get("manager") == _CREATOR), None)
    if posted is None:
        return None
    return [
        merge_patch(entry, {"fieldsV1": posted["fieldsV1"]})
        if (entry.get("manager"), entry.get("operation")) == (FIELD_MANAGER, "Apply")
        else entry
        for entry in entries
        if entry is not posted
    ]


def _with_metadata(manifest: Object, **fields: Any) -> Object:
    return manifest | {"metadata": manifest["metadata"] | fields}
