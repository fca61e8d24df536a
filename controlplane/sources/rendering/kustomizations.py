"""A kustomization file."""

import re
from dataclasses import dataclass, field

from controlplane.documents.reading import read_object, text_of
from controlplane.documents.values import Object
from controlplane.sources.rendering.checkouts import failure, reading
from controlplane.sources.rendering.locations import Location


@dataclass
class Kustomization:
    folder: Location
    name: str
    content: Object = field(repr=False)
    text: str = field(default="", repr=False)
    # By source.kustomize.
    is_edited: bool = False
    # The folder that kustomize finds it in.
    staged: str = ""

    def place_of(self, text: str) -> str:
        first_line = text.strip().partition("\n")[0]
        word = re.compile(rf"(?<![\w./-]){re.escape(first_line)}(?![\w./-])")
        lines = enumerate(self.text.split("\n"), 1)
        number = next((number for number, line in lines if word.search(line.partition("#")[0])), None)
        return f"{self.name}, line {number}" if number else self.place

    @property
    def place(self) -> str:
        return f"{self.name} with source.kustomize" if self.is_edited else self.name

    def key_for(self, name: str) -> str:
        """The field's name as this file spells it, since Go reads it in any letter case."""
        return next((key for key in self.content if key.casefold() == name.casefold()), name)

    def list_in(self, name: str) -> list[object]:
        """The field's own list, to add to."""
        key = self.key_for(name)
        if self.content.get(key) is None:
            self.content[key] = []
        if not isinstance(items := self.content[key], list):
            raise failure(f"{self.place_of(key)}: {key} must be a list")
        return items


def kustomization_at(folder: Location) -> Kustomization:
    path = folder.checkout.kustomization_in(folder.path) if folder.checkout else None
    if not (folder.checkout and path):
        raise failure(f"{folder.name} holds no kustomization.yaml")
    name = folder.checkout.name_of(path)
    with reading(name):
        text = text_of(folder.checkout.read(path))
        content = read_object(text)
    if all(value is None for key, value in content.items() if key not in ("apiVersion", "kind")):
        raise failure(f"{name} is empty")
    return Kustomization(folder, name, content, text)
