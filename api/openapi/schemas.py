"""The schemas of resources and errors."""

from typing import Any

from controlplane.documents.values import Object
from controlplane.kinds.declarations import Kind
from controlplane.kinds.json_schema import schema_of


def _text(description: str) -> Object:
    return {"type": "string", "description": description}


def _map(description: str) -> Object:
    return {"type": "object", "additionalProperties": {"type": "string"}, "description": description}


_METADATA = {
    "type": "object",
    "description": "Standard object metadata.",
    "properties": {
        "name": _text("A DNS subdomain, unique for the kind and namespace."),
        "namespace": _text("The namespace in the managed cluster."),
        "labels": _map("For selecting resources."),
        "annotations": _map("Those under controlplane.internal/ pause the resource or let it adopt objects."),
        "finalizers": {"type": "array", "items": {"type": "string"}, "description": "Deletion waits for these."},
        "uid": _text("Set by the server."),
        "resourceVersion": _text("Set by the server. Sent back, it makes a write fail if the resource has changed."),
        "generation": {"type": "integer", "description": "Set by the server. It goes up with each new spec."},
        "creationTimestamp": _text("Set by the server."),
        "deletionTimestamp": _text("Set by the server once deletion has begun."),
    },
}
_CONDITION = {
    "type": "object",
    "properties": {
        "type": _text("Ready, Reconciling, Stalled, Paused, or one of the kind's own."),
        "status": _text("True, False or Unknown."),
        "reason": _text("Why, in one word."),
        "message": _text("Why, with the step, the object and the server's own words."),
        "observedGeneration": {"type": "integer", "description": "The generation that it speaks of."},
        "lastTransitionTime": _text("When the status last changed."),
        "lastUpdateTime": _text("For the kind's own: when anything in it last changed."),
    },
}
STATUS = {
    "type": "object",
    "description": "A Kubernetes Status. For 422, details.causes names each bad field.",
    "properties": {
        "code": {"type": "integer"},
        "reason": _text("In one word."),
        "message": _text("In full."),
        "details": {"type": "object"},
    },
}


def identity_of(kind: Kind[Any, Any]) -> Object:
    return {"group": kind.group, "version": kind.version, "kind": kind.name}


def name_of(kind: Kind[Any, Any]) -> str:
    return ".".join([*reversed(kind.group.split(".")), kind.version, kind.name])


def of_kind(kind: Kind[Any, Any]) -> Object:
    status: Object = schema_of(kind.status) | {
        "description": "What the last pass found. It is ignored in what you send."
    }
    status["properties"] = status["properties"] | {
        "observedGeneration": {"type": "integer", "description": "The generation that the last pass worked on."},
        "conditions": {"type": "array", "items": _CONDITION, "description": "They follow kstatus."},
    }
    return {
        "type": "object",
        "description": kind.description or f"A {kind.name}.",
        "required": ["apiVersion", "kind", "metadata"],
        "properties": {
            "apiVersion": _text("The kind's group and version.") | {"enum": [kind.api_version]},
            "kind": _text("The kind's name.") | {"enum": [kind.name]},
            "metadata": _METADATA,
            "spec": {"description": "What is wanted."} | schema_of(kind.spec),
            "status": status,
        },
        "x-kubernetes-group-version-kind": [identity_of(kind)],
    }
