"""The two ways to type a resource: fields made from its kind's schema, or YAML."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django import forms

from controlplane.dashboard.schema_form import MANIFESTS, MULTILINE, Reader, SchemaForm
from controlplane.dashboard.yaml_text import line_of, roots_of, with_values_replaced
from controlplane.documents.errors import UnreadableError
from controlplane.documents.objects import group_of
from controlplane.documents.reading import Document, read_documents, text_of
from controlplane.documents.values import Object, canonical, clone, dig
from controlplane.documents.writing import to_yaml
from controlplane.kinds.declarations import Kind
from controlplane.kinds.json_schema import schema_of
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import FieldError
from controlplane.store.origins import is_sourced

OBJECTS = "spec.objects"
_TEXT, _MAP = {"type": "string"}, {"type": "object", "additionalProperties": {"type": "string"}}
# With a source, what nearly every application needs comes first, and the other sections are folded.
_FIRST = ("spec.source.git", "spec.source.chart", "spec.source.helm")
_IN_OBJECT = re.compile(r"spec\.objects\[(\d+)]")


def holds_objects(kind: Kind[Any, Any]) -> bool:
    """Whether `spec.objects` lists whole Kubernetes objects."""
    items = dig(schema_of(kind.spec), "properties", "objects", "items")
    return kind.takes_manifests or (dig(items, "type") == "object" and "properties" not in items)


def is_resource(document: Object) -> bool:
    return installed().get(group_of(document), str(document.get("kind"))) is not None


def _schema(kind: Kind[Any, Any], is_new: bool, has_source: bool) -> Object:
    spec = clone(schema_of(kind.spec))
    if holds_objects(kind):
        spec["properties"]["objects"]["format"] = MANIFESTS
    if kind.takes_source:
        del spec["properties"]["objects" if has_source else "source"]
    for path in (one.split(".") for one in kind.sensitive if isinstance(one, str)):
        # A secret is often a file, and a one-line input would drop its line breaks.
        if dig(field := dig(spec, *(key for part in path for key in ("properties", part))), "type") == "string":
            field["format"] = MULTILINE
    names = dict.fromkeys(["name", "namespace"] if kind.namespaced else ["name"], _TEXT) if is_new else {}
    metadata = {"properties": names | {"labels": _MAP}, "required": list(names)}
    return {"properties": {"metadata": metadata, "spec": spec}, "required": ["metadata", "spec"]}


def _resealed(text: str, before: Any, after: Any, keys: tuple[str, ...], read: Callable[[str], Any]) -> str | None:
    """None where the values cannot be replaced in place, as when an alias repeats one."""
    with suppress(UnreadableError):
        if read(replaced := with_values_replaced(text_of(text), before, after, keys)) == after:
            return replaced
    return None


class _Lines:
    """Where the fields of a text's documents are."""

    def __init__(self, text: str, read: Reader) -> None:
        self._documents, roots = read(text), roots_of(text_of(text))
        # The items of a List have no roots of their own.
        has_list = any(key.value == "items" for root in roots if root.id == "mapping" for key, _ in root.value)
        self._roots = [] if has_list or len(roots) != len(self._documents) else roots

    def place(self, index: int, field: str, path: tuple[str | int, ...] = ()) -> str:
        if not self._roots:
            return self._documents[index].place
        line = f"line {line_of(self._roots[index], field, path)}"
        return f"document {index + 1}, {line}" if len(self._roots) > 1 else line


class FieldsForm(SchemaForm):
    """What it has no field for travels in `base`."""

    mode = "fields"

    def __init__(self, kind: Kind[Any, Any], is_new: bool, read: Reader, document: Object, data: Any = None) -> None:
        has_source = is_sourced(kind, document.get("spec"))
        super().__init__(_schema(kind, is_new, has_source), document, data, read=read)
        self.has_source, self.has_chart = has_source, bool(dig(document, "spec", "source", "chart"))
        self.yaml_fields = [slot.name for slot in self.slots if slot.style in (MANIFESTS, "yaml")]
        base = clone(document)
        self.upload_into = OBJECTS if holds_objects(kind) and not has_source else ""
        # The field has them, and they may be large.
        if self.upload_into and isinstance(objects := dig(base, "spec", "objects"), list) and objects:
            base["spec"]["objects"] = [] if kind.takes_manifests else None
        self.fields["base"] = forms.CharField(widget=forms.HiddenInput, initial=canonical(base).decode())

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        groups = dict(super().sections())
        if not self.has_source:
            return list(groups.items())
        top, rest = groups.pop("metadata"), groups.pop("spec")
        top[-1:-1] = [field for field in rest if field.name == "spec.namespace"]
        first = [(heading, groups.pop(heading)) for heading in _FIRST]
        return [("", top), *first, *groups.items(), ("spec", [field for field in rest if field not in top])]

    def documents(self) -> list[Object]:
        return [self.read()]

    def resources(self, documents: list[Object]) -> list[Object]:
        return documents

    def seal(self, typed: list[Object], sealed: list[Object]) -> None:
        for slot in self.slots:
            if slot.name not in self.unreadable and (old := dig(typed[0], *slot.path)) != (
                new := dig(sealed[0], *slot.path)
            ):
                is_yaml = slot.name in self.yaml_fields
                kept = is_yaml and _resealed(self.text_in(slot.name), old, new, slot.path, slot.value_of)
                self.data[slot.name] = kept or slot.text_of(new)  # type: ignore[index]

    def show(self, causes: Sequence[FieldError], document: int = 0) -> None:
        lines = _Lines(self.text_in(self.upload_into), self._read) if self.upload_into else None

        def placed(cause: FieldError) -> FieldError:
            if not (lines and (match := _IN_OBJECT.match(cause.field))):
                return cause
            with suppress(IndexError):
                place = lines.place(int(match[1]), cause.field, ("spec", "objects", int(match[1])))
                return replace(cause, message=f"{cause.message} ({place})")
            return cause

        super().show(list(map(placed, causes[:100])))


class YamlForm(forms.Form):
    """One resource; a resource and further objects for it; or several resources."""

    mode = "yaml"
    upload_into = "manifest"
    yaml_fields = [upload_into]
    manifest = forms.CharField(strip=False, widget=forms.Textarea({"rows": 28, "data-editor": "yaml"}))

    def __init__(self, kind: Kind[Any, Any], read: Reader, document: Object, data: Any = None) -> None:
        super().__init__(data, initial={} if data else {"manifest": to_yaml(document)}, label_suffix="")
        self._kind, self._read = kind, read
        self.unreadable: list[str] = []
        # Where a resource was given further objects: its document's index, and how many it has of its own.
        self._holder: tuple[int, int] | None = None

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [("", [self["manifest"]])]

    def text_in(self, name: str) -> str:
        return str(self[name].data or "").replace("\r\n", "\n")

    def documents(self) -> list[Object]:
        try:
            return contents_of(self._read(self.text_in("manifest"))) or [{}]
        except UnreadableError as error:
            self.unreadable.append("manifest")
            self.add_error("manifest", str(error))
            return []

    def resources(self, documents: list[Object]) -> list[Object]:
        ours = [index for index, document in enumerate(documents) if is_resource(document)]
        if len(ours) != 1 or len(documents) == 1 or not holds_objects(self._kind):
            return documents
        holder, others = documents[ours[0]], documents[: ours[0]] + documents[ours[0] + 1 :]
        spec = holder.get("spec") or {}
        if not (isinstance(spec, dict) and isinstance(own := spec.get("objects") or [], list)):
            return documents
        self._holder = ours[0], len(own)
        return [holder | {"spec": spec | {"objects": own + others}}]

    def seal(self, typed: list[Object], sealed: list[Object]) -> None:
        if typed != sealed:
            kept = _resealed(
                self.text_in("manifest"), typed, sealed, (), lambda text: contents_of(read_documents(text))
            )
            self.data["manifest"] = kept or "---\n".join(map(to_yaml, sealed))  # type: ignore[index]

    def show(self, causes: Sequence[FieldError], document: int = 0) -> None:
        lines = _Lines(self.text_in("manifest"), self._read)
        for cause in causes[:100]:
            index, own = self._holder or (document, 0)
            path: tuple[str | int, ...] = ()
            if self._holder and (match := _IN_OBJECT.match(cause.field)) and (further := int(match[1]) - own) >= 0:
                index, path = further + (further >= index), ("spec", "objects", int(match[1]))
            place = ""
            with suppress(IndexError):
                place = f"{lines.place(index, cause.field, path)}, "
            self.add_error("manifest", f"{place}{cause.field}: {cause.message}")


def contents_of(documents: Sequence[Document]) -> list[Object]:
    return [document.content for document in documents]
