"""The documents: one per group version for kubectl, and one of everything for people."""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from api import manifests, patches, resources, routes
from api.base import View
from api.openapi import examples, schemas
from controlplane.documents.values import Object
from controlplane.documents.writing import to_yaml
from controlplane.fleets.schema import KIND as FLEET_KIND
from controlplane.kinds.json_schema import schema_of
from controlplane.kinds.registry import AnyProvider, installed

_METHODS = ("get", "post", "put", "patch", "delete")
_TEXT, _FLAG, _NUMBER = {"type": "string"}, {"type": "boolean"}, {"type": "integer", "minimum": 0}
_PARAMETERS: dict[str, tuple[Object, str]] = {
    "allowWatchBookmarks": (_FLAG, "Send BOOKMARK events."),
    "author": (_TEXT, "Only revisions by this author."),
    "confirm": (_TEXT, "The cluster's name again, to point it elsewhere or remove it while it has resources."),
    "continue": (_TEXT, "The token that the previous page gave."),
    "dryRun": (_TEXT | {"enum": ["All"]}, "Check and answer, but store nothing."),
    "entry": (_TEXT | {"enum": ["revision", "run", "event"]}, "Only this kind of entry."),
    "fieldSelector": (_TEXT, "Such as metadata.name=web or status.state!=Ready."),
    "fieldValidation": (_TEXT, "Unknown fields are refused whatever it says."),
    "id": (_NUMBER, "As in metadata.id."),
    "includeObject": (_TEXT, "For a Table: Object puts whole resources in its rows."),
    "kinds": (_TEXT, "Separated by commas. By default those in use, or all."),
    "labelSelector": (_TEXT, "Such as team=web,tier in (a,b)."),
    "limit": (_NUMBER, "The most items on a page."),
    "message": (_TEXT, "Why, for the history."),
    "resourceVersion": (_TEXT, "Watch from this version. One that is too old gives 410."),
    "sendInitialEvents": (_FLAG, "Start the watch with what exists, then a bookmark."),
    "since": (_TEXT, "Only from this time on: 2030-01-31T18:00:00Z, a date, or an age such as 36h."),
    "state": (_TEXT, "Only those in one of these states, such as Stalled,Failing."),
    "timeoutSeconds": (_NUMBER, "End the watch after this long; at most 1800."),
    "token": (_TEXT, "Only revisions that were made with a token of this name."),
    "until": (_TEXT, "Only up to this time, which is written like since."),
    "url": (_TEXT, "A repository below the prefix. By default the prefix itself."),
    "watch": (_FLAG, "Stream changes as lines of JSON."),
}


def _parameter(name: str, place: str, example: str | None = None) -> Object:
    schema, description = _PARAMETERS.get(name, (_TEXT, ""))
    return {
        "name": name,
        "in": place,
        "required": place == "path",
        "description": description,
        "schema": schema,
        **({"example": example} if example else {}),
    }


def _reference(provider: AnyProvider | None) -> Object:
    return {"$ref": f"#/components/schemas/{schemas.name_of(provider.parent)}"} if provider else {"type": "object"}


def _body(body: Any, route: str, provider: AnyProvider | None) -> Object:
    if body == "manifests":
        example = examples.documents(route, provider)
        return {
            "application/yaml": {"schema": _TEXT, "example": to_yaml(example)},
            "application/json": {"schema": {"type": "object"}, "example": example},
        }
    if body == "patch":
        merging = {patches.MERGE: {"schema": {"type": "object"}, "example": examples.merge_patch(route)}}
        if provider is None:
            return merging
        return merging | {
            patches.JSON: {"schema": {"type": "array", "items": {"type": "object"}}, "example": examples.JSON_PATCH},
            patches.APPLY: {"schema": _reference(provider), "example": examples.resource(provider)},
        }
    if body == "resource" and provider:
        return {"application/json": {"schema": _reference(provider), "example": examples.resource(provider)}}
    return {"application/json": {"schema": schema_of(body), "example": examples.BODIES[body]}}


def _operation(route: str, view: type[View], method: str, provider: AnyProvider | None) -> Object:
    is_resource = provider and (view is resources.Item or (view is resources.Collection and method == "post"))
    names = list(view.read_parameters if method == "get" else view.write_parameters)
    names += ["timeoutSeconds"] if "watch" in names else ["fieldValidation"] if is_resource and method != "get" else []
    operation: Object = {
        "summary": view.summary_of(method),
        "tags": [provider.parent.name if provider else "General"],
        "parameters": [_parameter(name, "query") for name in names],
        "responses": {
            "200": {
                "description": "Done; 201 if something was created.",
                "content": {"application/json": {"schema": _reference(provider if is_resource else None)}},
            },
            "default": {"description": "Refused.", "content": {"application/json": {"schema": schemas.STATUS}}},
        },
    }
    if not view.authentication_classes:
        operation["security"] = []
    if method in view.bodies:
        operation["requestBody"] = {"content": _body(view.bodies[method], route, provider)}
    if provider and view in (resources.Item, resources.Collection):
        operation["x-kubernetes-group-version-kind"] = schemas.identity_of(provider.parent)
    return operation


def _path(
    route: str, view: type[View], provider: AnyProvider | None, cluster: str, methods: Sequence[str] = _METHODS
) -> tuple[str, Object]:
    path = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", route)
    operations = {method: _operation(route, view, method, provider) for method in methods if hasattr(view, method)}
    names = re.findall(r"{(\w+)}", path)
    parameters = [_parameter(name, "path", examples.path_parameter(name, route, cluster)) for name in names]
    return path, {"parameters": parameters, **operations}


def _paths_of(provider: AnyProvider, prefix: str, cluster: str) -> Iterator[tuple[str, Object]]:
    kind = provider.parent
    root = f"{'/fleet' if prefix and kind.clusterless else prefix}/apis/{kind.api_version}"
    if kind.namespaced:
        yield _path(f"{root}/{kind.plural}", resources.Collection, provider, cluster, ["get"])
        root += "/namespaces/<namespace>"
    for rest, view in (routes.OF_A_KIND | (routes.OF_A_FLEET if kind.name == FLEET_KIND else {})).items():
        if view is not manifests.Objects:
            yield _path(f"{root}/{kind.plural}{rest}", view, provider, cluster)
        elif kind.takes_manifests:
            # Objects that always come from a source cannot be set.
            methods = ["get"] if "source" in schema_of(kind.spec).get("required", []) else _METHODS
            yield _path(f"{root}/{kind.plural}{rest}", view, provider, cluster, methods)


def of_kinds(providers: Sequence[AnyProvider], prefix: str = "", cluster: str = "") -> Object:
    return {
        "openapi": "3.0.3",
        "info": {"title": "controlplane", "version": version("controlplane")},
        "security": [{"bearer": []}],
        "paths": dict(path for provider in providers for path in _paths_of(provider, prefix, cluster)),
        "components": {
            "schemas": {schemas.name_of(provider.parent): schemas.of_kind(provider.parent) for provider in providers},
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def of_everything(cluster: str) -> Object:
    """The examples put their resources into that cluster."""
    document = of_kinds(installed().all(), "/clusters/<cluster>", cluster)
    general = dict(_path(f"/{route}", view, None, cluster) for route, view in routes.GENERAL.items())
    return document | {"paths": general | document["paths"]}
