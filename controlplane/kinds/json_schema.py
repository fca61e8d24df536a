"""A model as one self-contained schema in the OpenAPI 3.0 dialect, for kubectl, the API reference and forms."""

from typing import Any

from controlplane.documents.values import Object
from controlplane.kinds.schema import Model

_KEPT = (
    *("type", "description", "default", "enum", "format", "pattern", "required"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
)
_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


_schemas: dict[type[Model], Object] = {}


def schema_of(model: type[Model]) -> Object:
    """It is shared, so copy it before changing it."""
    if model not in _schemas:
        schema = model.model_json_schema()
        _schemas[model] = _convert(schema, schema.get("$defs", {}), ())
    return _schemas[model]


def _convert(node: Any, definitions: Object, within: tuple[str, ...]) -> Object:
    if not isinstance(node, dict):
        return dict(_ANYTHING)
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        # A model that holds itself cannot be written out.
        target = {"type": "object"} if name in within else definitions[name]
        return _convert(target | {k: v for k, v in node.items() if k != "$ref"}, definitions, (*within, name))
    if "anyOf" in node:
        # Null means unset, so it needs no mention.
        options = [option for option in node["anyOf"] if option.get("type") != "null"]
        only = options[0] if len(options) == 1 else {}
        return _convert(only | {k: v for k, v in node.items() if k != "anyOf"}, definitions, within)
    return _plain(node) | _members(node, definitions, within)


def _plain(node: Object) -> Object:
    result = {key: node[key] for key in _KEPT if node.get(key) is not None}
    if "const" in node:
        result["enum"] = [node["const"]]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            result |= {bound: node[exclusive], exclusive: True}
    return result


def _members(node: Object, definitions: Object, within: tuple[str, ...]) -> Object:
    if "properties" in node:
        return {"properties": {name: _convert(part, definitions, within) for name, part in node["properties"].items()}}
    if node.get("type") == "array":
        return {"items": _convert(node.get("items"), definitions, within)}
    if isinstance(values := node.get("additionalProperties"), dict):
        return {"additionalProperties": _convert(values, definitions, within)}
    return dict(_ANYTHING) if node.get("type") in (None, "object") else {}
