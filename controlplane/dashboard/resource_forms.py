"""The two ways to type a resource: fields made from its kind's schema, or YAML."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml
from django import forms

from controlplane.dashboard.schema_form import MANIFESTS, SchemaForm
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents, read_object
from controlplane.documents.values import Object, canonical, clone, dig, field_path
from controlplane.documents.writing import to_yaml
from controlplane.kinds.declarations import Kind
from controlplane.kinds.json_schema import schema_of
from controlplane.kinds.signals import FieldError
from controlplane.store.origins import is_sourced
from controlplane.store.raw_manifests import placed_in

_TEXT, _MAP = {"type": "string"}, {"type": "object", "additionalProperties": {"type": "string"}}
# With a source, what nearly every application needs comes first, and the other sections are folded.
_FIRST = ("spec.source.git", "spec.source.chart", "spec.source.helm")


def _schema(kind: Kind[Any, Any], is_new: bool, has_source: bool) -> Object:
    spec = clone(schema_of(kind.spec))
    if kind.takes_manifests:
        spec["properties"]["objects"]["format"] = MANIFESTS
    if kind.takes_source:
        del spec["properties"]["objects" if has_source else "source"]
    names = dict.fromkeys(["name", "namespace"] if kind.namespaced else ["name"], _TEXT) if is_new else {}
    metadata = {"properties": names | {"labels": _MAP}, "required": list(names)}
    return {"properties": {"metadata": metadata, "spec": spec}, "required": ["metadata", "spec"]}


class FieldsForm(SchemaForm):
    """What it has no field for travels in `base`."""

    mode = "fields"

    def __init__(self, kind: Kind[Any, Any], is_new: bool, document: Object, data: Any = None) -> None:
        has_source = is_sourced(kind, document.get("spec"))
        super().__init__(_schema(kind, is_new, has_source), document, data)
        self.has_source, self.has_chart = has_source, bool(dig(document, "spec", "source", "chart"))
        base = clone(document)
        self.upload_into = "spec.objects" if kind.takes_manifests and not has_source else ""
        if self.upload_into and isinstance(base.get("spec"), dict):
            base["spec"].pop("objects", None)
        self.fields["base"] = forms.CharField(widget=forms.HiddenInput, initial=canonical(base).decode())

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        groups = dict(super().sections())
        if not self.has_source:
            return list(groups.items())
        top, rest = groups.pop("metadata"), groups.pop("spec")
        top[-1:-1] = [field for field in rest if field.name == "spec.namespace"]
        first = [(heading, groups.pop(heading)) for heading in _FIRST]
        return [("", top), *first, *groups.items(), ("spec", [field for field in rest if field not in top])]

    def show(self, causes: Sequence[FieldError]) -> None:
        super().show(placed_in(read_documents(self.data[self.upload_into]), causes) if self.upload_into else causes)


class YamlForm(forms.Form):
    mode = "yaml"
    upload_into = "manifest"
    manifest = forms.CharField(strip=False, widget=forms.Textarea({"rows": 28, "data-editor": "yaml"}))

    def __init__(self, document: Object, data: Any = None) -> None:
        super().__init__(data, initial={"manifest": to_yaml(document)}, label_suffix="")

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [("", [self["manifest"]])]

    def document(self) -> Object | None:
        try:
            return read_object(self.cleaned_data["manifest"]) if self.is_valid() else None
        except UnreadableError as error:
            self.add_error("manifest", str(error))
            return None

    def show(self, causes: Sequence[FieldError]) -> None:
        lines = _lines_by_field(self.data["manifest"], [cause.field for cause in causes[:100]])
        for cause in causes[:100]:
            place = f"line {lines[cause.field]}, " if cause.field in lines else ""
            self.add_error("manifest", f"{place}{cause.field}: {cause.message}")


def _lines_by_field(text: str, fields: list[str]) -> dict[str, int]:
    """The text has been read once already, so it is within the limits."""
    lines = {}

    def walk(node: Any, path: tuple[str | int, ...]) -> None:
        pairs = (
            node.value
            if isinstance(node, yaml.MappingNode)
            else enumerate(node.value)
            if isinstance(node, yaml.SequenceNode)
            else []
        )
        for key, value in pairs:
            inner = (*path, key if isinstance(key, int) else str(key.value))
            if any(field.startswith(field_path(inner)) for field in fields):
                lines[field_path(inner)] = (value if isinstance(key, int) else key).start_mark.line + 1
                walk(value, inner)

    with suppress(yaml.YAMLError):
        walk(next(yaml.compose_all(text, yaml.CSafeLoader), None), ())
    return lines
