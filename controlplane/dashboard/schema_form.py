"""A form made from a JSON schema.

It changes a base document only where a field's text was changed. So whatever a field cannot express, such
as an empty list as opposed to none, survives a save.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django import forms

from controlplane.dashboard.yaml_text import lies_in
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import Document, read_documents, read_value
from controlplane.documents.values import Object, clone, dig, field_path
from controlplane.documents.writing import to_yaml
from controlplane.kinds.signals import FieldError

MANIFESTS, MULTILINE = "manifests", "multiline"
_ACRONYMS = ("dns", "html", "id", "ssh", "tls", "url", "uuid")
# `read_documents`, or one that remembers its results. Those must then stay as they are.
Reader = Callable[[str], list[Document]]


@dataclass(frozen=True)
class Slot:
    """One field: where its value lies in the document, and how it is typed."""

    path: tuple[str, ...]
    schema: Object
    is_required: bool

    @property
    def name(self) -> str:
        return field_path(self.path)

    @property
    def style(self) -> str:
        if self.schema.get("format") in (MANIFESTS, MULTILINE, "password", "pem"):
            return str(self.schema["format"])
        if "enum" in self.schema or self.schema.get("type") == "boolean":
            return "choice"
        if dig(self.schema, "items", "type") == "string":
            return "choices" if "enum" in self.schema["items"] else "lines"
        return {"string": "text", "integer": "number", "number": "number"}.get(self.schema.get("type", ""), "yaml")

    def text_of(self, value: Any) -> str:
        if value is None or self.style == "password":
            return ""
        if self.style == MANIFESTS and isinstance(value, list):
            return "---\n".join(map(to_yaml, value))
        if self.style in ("lines", "choices") and isinstance(value, list):
            return "\n".join(map(str, value))
        if isinstance(value, dict | list):
            return to_yaml(value) if value else ""
        return str(value).lower() if isinstance(value, bool) else str(value)

    def value_of(self, text: str, read: Reader = read_documents) -> Any:
        """None for an empty field, which leaves the default."""
        if self.style == MANIFESTS:
            return [document.content for document in read(text)] or None
        if not text.strip():
            return None
        if self.style in ("lines", "choices"):
            return [line.strip() for line in text.splitlines() if line.strip()]
        if self.schema.get("type") == "string":
            return text if "\n" in text.strip() else text.strip()
        return read_value(text)

    def is_changed(self, before: str, text: str) -> bool:
        before = before.replace("\r\n", "\n")
        return set(before.split("\n")) != set(text.split("\n")) if self.style == "choices" else before != text

    def field(self, text: str) -> forms.Field:
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", self.path[-1]).split()
        label = " ".join(word.upper() if word.lower() in _ACRONYMS else word.lower() for word in words)
        hint = {"lines": "One on each line.", "yaml": "As YAML.", MANIFESTS: "Paste manifests, or upload a file."}
        help_text = " ".join(filter(None, [self.schema.get("description"), hint.get(self.style)]))
        field = forms.CharField(
            label=label[:1].upper() + label[1:],
            help_text=help_text,
            initial=text,
            required=False,
            strip=False,
            widget=self._widget(text),
        )
        if self.style != "choices":
            field.widget.attrs["aria-required"] = str(self.is_required).lower()
        return field

    def _widget(self, text: str) -> forms.Widget:
        default = self.text_of(self.schema.get("default") or None)
        if self.style == "choice":
            options = [self.text_of(option) for option in self.schema.get("enum", [True, False])]
            default = self.text_of(self.schema.get("default"))
            blank = ("", f"default ({default})" if default else "choose one" if self.is_required else "not set")
            return forms.Select(choices=[blank, *((option, option) for option in options)])
        if self.style == "choices":
            return _Checkboxes(choices=[(option, option) for option in self.schema["items"]["enum"]])
        attributes = {"placeholder": default or _sketch(self.schema), "spellcheck": "false", "autocomplete": "off"}
        if self.style == MANIFESTS:
            return forms.Textarea({"rows": 24, "data-editor": "yaml"})
        if self.style == MULTILINE:
            return forms.Textarea(attributes | {"rows": "6"})
        if self.style == "password":
            return _Unrepeated(attributes | {"rows": "2"})
        if self.style in ("text", "number") and "\n" not in text:
            return forms.TextInput(attributes)
        return forms.Textarea(
            attributes | {"rows": str(min(12, max(2, text.count("\n") + 1, attributes["placeholder"].count("\n"))))}
        )


class _Checkboxes(forms.CheckboxSelectMultiple):
    """Its text has one choice on each line, as that of any other list."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        chosen = super().value_from_datadict(data, files, name) or ""
        return chosen if isinstance(chosen, str) else "\n".join(chosen)

    def format_value(self, value: Any) -> list[str]:
        return str(value or "").splitlines()


class _Unrepeated(forms.Textarea):
    def format_value(self, value: Any) -> None:
        """A credential is not sent back, even to whoever typed it."""


def _sketch(schema: Object) -> str:
    """The shape of a YAML field's value, as a placeholder."""
    if members := dig(schema, "items", "properties"):
        return to_yaml([{name: (member.get("enum") or ["…"])[0] for name, member in members.items()}])
    return "key: value" if "additionalProperties" in schema else ""


def _slots(schema: Object, path: tuple[str, ...], is_required: bool) -> Iterator[Slot]:
    """An object's own fields before those of the objects within it."""
    members = schema["properties"].items()
    for name, member in sorted(members, key=lambda pair: "properties" in pair[1]):
        needed = is_required and name in schema.get("required", [])
        default = dig(schema, "default", name)
        member = member if default is None else member | {"default": default}
        yield from (
            _slots(member, (*path, name), needed) if "properties" in member else [Slot((*path, name), member, needed)]
        )


class SchemaForm(forms.Form):
    def __init__(
        self, schema: Object, base: Object, data: Any = None, files: Any = None, read: Reader = read_documents
    ) -> None:
        super().__init__(data, files, label_suffix="")
        self._base, self._read = base, read
        self.unreadable: list[str] = []
        self.slots = list(_slots(schema, (), True))
        for slot in self.slots:
            self.fields[slot.name] = slot.field(slot.text_of(dig(base, *slot.path)))

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        groups: dict[str, list[forms.BoundField]] = {}
        for slot in self.slots:
            groups.setdefault(field_path(slot.path[:-1]), []).append(self[slot.name])
        return list(groups.items())

    def document(self) -> Object | None:
        """None, with errors at their fields, if some text cannot be read."""
        if not self.is_bound:
            return None
        document = self.read()
        return None if self.errors else document

    def read(self) -> Object:
        """Without the changes of the fields that cannot be read."""
        document = clone(self._base)
        for slot in self.slots:
            if slot.is_changed(self.fields[slot.name].initial, text := self.text_in(slot.name)):
                try:
                    _put(document, slot.path, slot.value_of(text, self._read))
                except UnreadableError as error:
                    self.unreadable.append(slot.name)
                    self.add_error(slot.name, str(error))
        return document

    def text_in(self, name: str) -> str:
        return str(self[name].data or "").replace("\r\n", "\n")

    def show(self, causes: Sequence[FieldError]) -> None:
        """A fault of a whole section stands at the first of its fields that is filled in."""
        for cause in causes[:100]:
            holders = [slot.name for slot in self.slots if lies_in(cause.field, slot.name)]
            inner = [slot.name for slot in self.slots if len(slot.path) > 2 and lies_in(slot.name, cause.field)]
            name = next(iter(holders or [one for one in inner if self.text_in(one)] or inner), None)
            self.add_error(name, cause.message if name == cause.field else f"{cause.field}: {cause.message}")


def _put(holder: Object, path: Sequence[str], value: Any) -> None:
    """An object that loses its last field goes too, since an empty selector means all and none means none."""
    name = path[0]
    if len(path) > 1:
        inner = holder[name] if isinstance(holder.get(name), dict) else {}
        _put(inner, path[1:], value)
        value = inner or None
    if value is None:
        holder.pop(name, None)
    else:
        holder[name] = value
