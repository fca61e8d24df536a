"""`source.kustomize`, over a kustomization, plain files or a chart's output."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from controlplane.documents.objects import group_of
from controlplane.documents.reading import Document
from controlplane.documents.values import Object, clone, dig
from controlplane.kinds.source import Image, Kustomize
from controlplane.sources.rendering import kustomize
from controlplane.sources.rendering.checkouts import Inputs, failure, past_limit
from controlplane.sources.rendering.kustomizations import Kustomization, kustomization_at
from controlplane.sources.rendering.locations import Location, Locator

MAX_NAMESAKES = 20
# kustomize keeps annotations with this prefix through any patch.
_NUMBER = "internal.config.kubernetes.io/controlplane-number"


class Overlay:
    def __init__(self, settings: Kustomize, folder: Location, locator: Locator, inputs: Inputs) -> None:
        self._settings, self._folder, self._locator, self._inputs = settings, folder, locator, inputs
        self._needs_kustomize = any(settings.model_dump(exclude={"labels", "annotations"}).values())

    def over_kustomization(self) -> list[Document]:
        top = kustomization_at(self._folder)
        top.is_edited = self._needs_kustomize
        return self._marked(kustomize.build(self._edited(top), self._locator, self._inputs))

    def over(self, documents: list[Document], bases: Sequence[str] = ()) -> list[Document]:
        if not (bases or (self._needs_kustomize and (documents or self._settings.components))):
            return self._marked(documents)
        # kustomize takes no two objects of one name, which hooks may have. Each takes its turn beside all the others.
        namesakes: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for number, document in enumerate(documents):
            namesakes[self._identity(document)].append(number)
        longest = max(namesakes.values(), key=len, default=[0])
        if len(longest) > MAX_NAMESAKES:
            place = documents[longest[-1]].place
            raise past_limit(f"{place}: more than the limit of {MAX_NAMESAKES} objects have this kind and name")
        numbered: dict[int, Document] = {}
        others: list[Document] = []
        for turn in range(len(longest)):
            numbers = [group[min(turn, len(group) - 1)] for group in namesakes.values()]
            earlier = [one.content for one in others]
            for built in self._build([_named(documents[number].content, number) for number in numbers], bases):
                mark = str(dig(built.content, "metadata", "annotations", _NUMBER))
                kustomize.remove_annotation(built.content, _NUMBER)
                if mark.isdecimal() and int(mark) in range(len(documents)):
                    numbered.setdefault(int(mark), _restored(built.content, documents[int(mark)]))
                elif built.content not in earlier:
                    others.append(built)
        return self._marked([numbered[number] for number in sorted(numbered)] + others)

    def _identity(self, document: Document) -> tuple[str, ...]:
        content = document.content
        name = dig(content, "metadata", "name") or dig(content, "metadata", "generateName")
        if not (name and content.get("kind")):
            raise failure(f"{document.place}: an object needs kind and metadata.name")
        if not isinstance(dig(content, "metadata", "annotations"), dict | None):
            raise failure(f"{document.place}: metadata.annotations must be a mapping")
        namespace = self._settings.namespace or dig(content, "metadata", "namespace") or "default"
        return group_of(content), str(content["kind"]), str(namespace), str(name)

    def _build(self, given: list[Object], bases: Sequence[str]) -> list[Document]:
        resources = [f"./{posixpath.relpath(f'/{base}', f'/{self._folder.path}')}" for base in bases]
        name = "source.kustomize" if self._needs_kustomize else f"the folder {self._folder.name}"
        top = Kustomization(self._folder, name, {"resources": resources})
        return kustomize.build(self._edited(top), self._locator, self._inputs, given)

    def _edited(self, top: Kustomization) -> Kustomization:
        """In place, as Flux and Argo CD do it, so that an application that moves in keeps its names and images."""
        settings = self._settings.to_document()
        for name in ("namespace", "namePrefix", "nameSuffix"):
            if settings.get(name):
                top.content[top.key_for(name)] = settings[name]
        for patch in settings.get("patches") or []:
            patch["patch"] = _readable(patch["patch"])
        for name in ("patches", "components"):
            if settings.get(name):
                top.list_in(name).extend(settings[name])
        for image in self._settings.images or []:
            _set_image(top.list_in("images"), image)
        return top

    def _marked(self, documents: list[Document]) -> list[Document]:
        """Not by kustomize, whose annotations also go to pods and so would restart them."""
        for key, marks in (("labels", self._settings.labels), ("annotations", self._settings.annotations)):
            for document in documents if marks else []:
                metadata = document.content.get("metadata")
                if isinstance(metadata, dict) and isinstance(metadata.get(key), dict | None):
                    metadata[key] = (metadata.get(key) or {}) | (marks or {})
        return documents


def _readable(patch: str) -> str:
    """kustomize reads what starts with a bracket as strict JSON, which YAML's flow style is not."""
    try:
        json.loads(patch)
    except (ValueError, RecursionError):
        return f"# YAML\n{patch}" if patch.lstrip().startswith("[") else patch
    return patch


def _set_image(images: list[Any], image: Image) -> None:
    entry = next((one for one in images if dig(one, "name") == image.name), None)
    if entry is None:
        images.append(image.to_document())
        return
    if image.new_tag or image.digest:
        # An old digest would win over a new tag.
        for key in ("newTag", "digest", "tagSuffix"):
            entry.pop(key, None)
    entry.update({key: value for key, value in image.to_document().items() if value})


def _named(content: Object, number: int) -> Object:
    """A patch finds an object with generateName by that."""
    named = clone(content)
    metadata = named["metadata"]
    metadata["name"] = metadata.get("name") or metadata["generateName"]
    metadata["annotations"] = (metadata.get("annotations") or {}) | {_NUMBER: str(number)}
    return named


def _restored(built: Object, original: Document) -> Document:
    before, after = original.content["metadata"], built["metadata"]
    if not before.get("name") and (name := after.pop("name", None)) != before["generateName"]:
        after["generateName"] = name
    return Document(built, original.place)
