"""Lets helm check values.schema.json, by taking out each reference that would lead it to a file or a server."""

import json
import posixpath
import re
from typing import Any

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.helm.assembly import Part
from controlplane.sources.helm.files import Reader

FILE = "values.schema.json"
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# helm has these built in.
_META_SCHEMA = re.compile(r"https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?")
# Their keys are the chart's own words, not keywords.
_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas")


def confine(part: Part, reader: Reader) -> None:
    path, name = part.folder / FILE, posixpath.join(part.place, FILE)
    if not path.is_file():
        return
    schemas = reader.json_values(name, path.read_bytes())
    if len(schemas) > 1:
        raise SourceError(Reason.RENDER_FAILED, f"{name}: expected one schema and found {len(schemas)}")
    schema = schemas[0] if schemas else {}
    # Always written anew, so that helm cannot read the text differently.
    path.write_text(json.dumps(_inward(_relaxed(schema) if _refers_outward(schema) else schema)))


def _leads_outward(key: str, value: Any) -> bool:
    if not isinstance(value, str) or _META_SCHEMA.fullmatch(value):
        return False
    return key == "$schema" or (key in _REFERENCES and not value.startswith("#"))


def _references_in(value: Any) -> list[tuple[str, str]]:
    if isinstance(value, list):
        return [found for item in value for found in _references_in(item)]
    if not isinstance(value, dict):
        return []
    own = [(key, value[key]) for key in _REFERENCES if isinstance(value.get(key), str)]
    return own + _references_in(list(value.values()))


def _refers_outward(schema: Any) -> bool:
    return any(_leads_outward(*reference) for reference in _references_in(schema))


def _inward(value: Any) -> Any:
    """At every depth, since a pointer can make a schema of any object, even of an example."""
    if isinstance(value, dict):
        return {key: _inward(item) for key, item in value.items() if not _leads_outward(key, item)}
    return [_inward(item) for item in value] if isinstance(value, list) else value


def _relaxed(schema: Any) -> Any:
    """A part that is left unchecked matches everything, and under these keywords a match can refuse a value."""
    if isinstance(schema, list):
        return [_relaxed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    relaxed = {}
    for key, item in schema.items():
        if key in _BY_NAME and isinstance(item, dict):
            relaxed[key] = {name: _relaxed(one) for name, one in item.items()}
        elif key not in ("oneOf", "not", "if") or not _references_in(item):
            relaxed[key] = _relaxed(item)
    return relaxed
