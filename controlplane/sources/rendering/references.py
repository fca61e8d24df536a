"""The fields of a kustomization, and of a built-in plugin's configuration, that name a file or a folder."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from controlplane.documents.values import Object


class Role(Enum):
    RESOURCE = auto()
    COMPONENT = auto()
    # A file or a folder of plugin configurations, or their text.
    PLUGIN = auto()
    PATCH = auto()
    # A file of patches, or their text.
    MERGE_PATCH = auto()
    # A generator's `[key=]path`.
    KEYED_FILE = auto()
    VARIABLES = auto()
    SETTINGS = auto()


Fields = dict[str, "Role | Fields"]

_GENERATOR: Fields = {"files": Role.KEYED_FILE, "envs": Role.VARIABLES, "env": Role.VARIABLES}
_PATCH: Fields = {"path": Role.PATCH}
_REPLACEMENTS: Fields = {"replacements": {"path": Role.SETTINGS}}
KUSTOMIZATION: Fields = {
    "resources": Role.RESOURCE,
    "bases": Role.RESOURCE,
    "components": Role.COMPONENT,
    "generators": Role.PLUGIN,
    "transformers": Role.PLUGIN,
    "validators": Role.PLUGIN,
    "patches": _PATCH,
    "patchesjson6902": _PATCH,
    "patchesstrategicmerge": Role.MERGE_PATCH,
    "configmapgenerator": _GENERATOR,
    "secretgenerator": _GENERATOR,
    "configurations": Role.SETTINGS,
    "crds": Role.SETTINGS,
    "openapi": {"path": Role.SETTINGS},
    **_REPLACEMENTS,
}
PLUGINS: dict[str, Fields] = {
    "ConfigMapGenerator": _GENERATOR,
    "SecretGenerator": _GENERATOR,
    "PatchTransformer": _PATCH,
    "PatchJson6902Transformer": _PATCH,
    "PatchStrategicMergeTransformer": {"paths": Role.MERGE_PATCH},
    "ReplacementTransformer": _REPLACEMENTS,
    "ValueAddTransformer": {"targetfilepath": Role.SETTINGS},
}


def rewritten(value: Any, fields: Role | Fields, rewrite: Callable[[Role, str], str]) -> Any:
    """A copy with each reference replaced. What has the wrong type stays, for kustomize to refuse."""
    if isinstance(value, list):
        return [rewritten(item, fields, rewrite) for item in value]
    if isinstance(fields, Role):
        return rewrite(fields, value) if isinstance(value, str) and value else value
    if not isinstance(value, dict):
        return value
    # Go reads field names in any letter case.
    return {
        key: rewritten(item, fields[key.casefold()], rewrite) if key.casefold() in fields else item
        for key, item in value.items()
    }


def named_in(kustomization: Object) -> list[str]:
    found = []

    def note(role: Role, reference: str) -> str:
        found.append(reference.rpartition("=")[2] if role is Role.KEYED_FILE else reference)
        return reference

    rewritten(kustomization, KUSTOMIZATION, note)
    return found
