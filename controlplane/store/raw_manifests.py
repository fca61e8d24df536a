"""Sets `spec.objects` from a file of manifests, and says where in that file each fault lies."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from controlplane.documents.objects import group_of
from controlplane.documents.reading import Document
from controlplane.documents.values import Object, dig
from controlplane.kinds.declarations import Kind
from controlplane.kinds.signals import FieldError
from controlplane.store.errors import AlreadyExists, BadRequest, Invalid, NotFound
from controlplane.store.models import describe
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved


def resource_in(documents: Sequence[Document], kind: Kind[Any, Any], namespace: str, name: str) -> Object | None:
    """The file's only document, if that is a resource of this kind and so not meant as one of its objects."""
    for document in documents:
        content = document.content
        if (group_of(content), content.get("kind")) != (kind.group, kind.name):
            continue
        if len(documents) == 1:
            return content
        if dig(content, "metadata", "name") == name and dig(content, "metadata", "namespace") in (None, "", namespace):
            raise BadRequest(
                f"The input holds {describe(kind.name, namespace, name)} itself ({document.place}) beside other "
                "documents. Give either the resource or its objects."
            )
    return None


def set_objects(batch: Changes, target: Target, documents: Sequence[Document], namespace: str = "") -> Saved:
    """Creates the resource if need be, and otherwise changes nothing else in it, unless the file is the resource.

    `namespace` is for the objects of a cluster-wide resource that name none.
    """
    kind = target.provider.parent
    patch: Object = {"spec": {"objects": [document.content for document in documents]}}
    if namespace and not kind.namespaced:
        patch["spec"]["namespace"] = namespace
    elif namespace not in ("", target.namespace):
        raise BadRequest(f"A {kind.name}'s objects lie in its own namespace, {target.namespace}.")
    if not kind.takes_manifests:
        raise NotFound(f"A {kind.name} takes no raw manifests.")
    if resource := resource_in(documents, kind, target.namespace, target.name):
        return batch.apply(target, resource)
    whole = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": target.name}} | patch
    try:
        if not target.rows().exists():
            if not documents:
                raise BadRequest("The input holds no objects. Did the command that made it fail?")
            with suppress(AlreadyExists):
                return batch.create(target, whole)
        return batch.patch(target, patch)
    except Invalid as invalid:
        raise Invalid("The input", placed_in(documents, invalid.causes), invalid.details) from None


def placed_in(documents: Sequence[Document], causes: Sequence[FieldError]) -> list[FieldError]:
    def placed(cause: FieldError) -> FieldError:
        match = re.match(r"spec\.objects\[(\d+)]", cause.field)
        return replace(cause, message=f"{cause.message} ({documents[int(match[1])].place})") if match else cause

    return list(map(placed, causes))
