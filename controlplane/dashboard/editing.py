"""What a person typed or uploaded into the editor, as resources to save and as a form that is safe to send back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict

from controlplane.dashboard.resource_forms import OBJECTS, FieldsForm, YamlForm, contents_of, holds_objects, is_resource
from controlplane.dashboard.typed_secrets import TypedSecrets
from controlplane.dashboard.yaml_text import has_comments
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents, read_object, text_of
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_yaml
from controlplane.kinds.declarations import Kind
from controlplane.kinds.signals import FieldError
from controlplane.store.errors import BadRequest
from controlplane.store.raw_manifests import resource_in


class Typing:
    def __init__(self, kind: Kind[Any, Any], is_new: bool, opened: Callable[[], Object], secrets: TypedSecrets) -> None:
        """`opened` gives the document that the person started from."""
        self._kind, self._is_new, self._opened, self._secrets = kind, is_new, opened, secrets
        # The text may be large, and choosing its tab, taking it and placing its faults each need its documents.
        self._read = lru_cache(maxsize=1)(read_documents)
        self.notices: list[str] = []
        # With their secret values, so not for a page.
        self.resources: list[Object] = []
        self._typed: list[Object] = []
        self._sealed: list[Object] = []
        self._faults: list[tuple[Sequence[FieldError], int]] = []

    def start_from(self, mode: str, document: Object) -> None:
        self.form = self._form_for(mode, self._secrets.take(document).sealed)

    def rewrite(self, mode: str, document: Object) -> None:
        """In place of what was typed."""
        if any(has_comments(self.form.text_in(name)) for name in self.form.yaml_fields):
            self.notices.append("Your comments were dropped, as the text was written anew. A save keeps none either.")
        self.start_from(mode, document)

    def unreadable_in(self, data: QueryDict) -> dict[str, list[str]]:
        """The faults of each field whose text cannot be read. `data` is changed."""
        self._parse(data, None)
        return {name: list(map(str, self.form.errors[name])) for name in self.form.unreadable}

    def _parse(self, data: QueryDict, upload: "UploadedFile[bytes] | None") -> str:
        """Returns what is wrong with the upload, or with the text as a whole."""
        for name, texts in list(data.lists()):
            data.setlist(name, list(map(self._secrets.uncovered, texts)))
        is_yaml = data.get("mode") == YamlForm.mode
        self.form = self._form_for(data.get("mode", ""), {} if is_yaml else _base_in(data), data)
        problem = self._take_upload(data, upload) or self._move_to_its_tab(data)
        self._typed = self.form.documents()
        return problem

    def read(self, data: QueryDict, upload: "UploadedFile[bytes] | None") -> bool:
        """Whether all of it could be read. `data` is changed."""
        problem = self._parse(data, upload)
        taken = list(map(self._secrets.take, self._typed))
        self._sealed, self.resources = [one.sealed for one in taken], self.form.resources([one.opened for one in taken])
        if problem:
            self.form.add_error(self.form.upload_into, problem)
        if self.form.is_valid():
            self._faults = [(one.causes, index) for index, one in enumerate(taken) if one.causes]
        return not (self.form.errors or self._faults)

    def mark(self, causes: Sequence[FieldError], resource: int) -> None:
        self._faults.append((causes, resource))

    def form_to_send(self) -> FieldsForm | YamlForm:
        """Sealed first, since that moves the lines which the faults name."""
        form = self.form
        if form.is_bound:
            form.seal(self._typed, self._sealed)
            public = {line.strip() for line in to_yaml(self._opened()).split("\n")} if form.unreadable else set()
            public |= {line.removeprefix("- ") for line in public}
            for name in form.unreadable:
                form.data[name] = self._secrets.covered(name, form.text_in(name), public)  # type: ignore[index]
            for causes, resource in self._faults:
                form.show(causes, resource)
        return form

    def _form_for(self, mode: str, document: Object, data: Any = None) -> FieldsForm | YamlForm:
        if mode == YamlForm.mode:
            return YamlForm(self._kind, self._read, document, data)
        return FieldsForm(self._kind, self._is_new, self._read, document, data)

    def _take_upload(self, data: QueryDict, upload: "UploadedFile[bytes] | None") -> str:
        """A file that cannot be read replaces nothing."""
        try:
            if upload is not None and self.form.upload_into:
                if not self._read(text := text_of(upload.read()).replace("\r\n", "\n")):
                    return f"{upload}: it holds no documents"
                data[self.form.upload_into] = text
        except UnreadableError as error:
            return f"{upload}: {str(error).replace('line ', 'its line ', 1)}"
        return ""

    def _move_to_its_tab(self, data: QueryDict) -> str:
        """A whole resource belongs in the YAML tab, and bare objects in the form, which has a name for them."""
        form = self.form
        if not (form.upload_into and holds_objects(self._kind)):
            return ""
        # The form itself reports text that cannot be read.
        with suppress(UnreadableError):
            documents = self._read(text := form.text_in(form.upload_into))
            if isinstance(form, YamlForm):
                if documents and all(_is_bare_object(one) for one in contents_of(documents)):
                    self._move_objects(data, text)
                return ""
            opened = self._opened()
            if contents_of(documents) == dig(opened, "spec", "objects"):
                return ""
            names = (data.get(f"metadata.{key}", dig(opened, "metadata", key) or "") for key in ("namespace", "name"))
            try:
                whole = resource_in(documents, self._kind, *names)
            except BadRequest as refusal:
                return str(refusal)
            if whole:
                data[YamlForm.upload_into] = text
                self.form = YamlForm(self._kind, self._read, whole, data)
                self.notices.append(f"That is a whole {whole['kind']}, so it was taken as the resource.")
        return ""

    def _move_objects(self, data: QueryDict, text: str) -> None:
        blank = FieldsForm(self._kind, self._is_new, self._read, self._secrets.take(self._opened()).sealed)
        if blank.upload_into:
            for name, field in blank.fields.items():
                data[name] = text if name == OBJECTS else field.initial
            self.form = FieldsForm(self._kind, self._is_new, self._read, _base_in(data), data)
            self.notices.append(f"Those are Kubernetes objects, so they were taken as the {self._kind.name}'s objects.")


def _is_bare_object(document: Object) -> bool:
    """Not one of our resources, nor one whose type is mistyped."""
    return "kind" in document and not is_resource(document) and dig(document, "spec", "objects") is None


def _base_in(data: QueryDict) -> Object:
    try:
        return read_object(data.get("base", ""))
    except UnreadableError as error:
        raise BadRequest(f"The form is damaged: {error}") from None
