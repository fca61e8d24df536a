"""A folder of manifests. What is left out gets pruned, so a file that may hold objects is read or refused."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from controlplane.documents import limits
from controlplane.documents.errors import UnreadableError
from controlplane.documents.objects import group_of
from controlplane.documents.reading import Document, read_value, text_of
from controlplane.documents.values import dig
from controlplane.kinds.source import Directory
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.rendering.checkouts import Checkout, documents_in, failure, joined, past_limit
from controlplane.sources.rendering.growth import Growth
from controlplane.sources.rendering.patterns import Patterns

MAX_DEPTH = 50
_MANIFESTS = (".yaml", ".yml", ".json")
_SKIP = b"+argocd:skip-file-rendering"
_HIDDEN = re.compile(r"(^|[/{,])\.[^./]")
_SIGNS = {"kind", "metadata", "spec"}
_ADVICE = "if the file is no manifest, name it in directory.exclude"


@dataclass
class Folder:
    documents: list[Document] = field(default_factory=list)
    # Subfolders that hold a kustomization.
    bases: list[str] = field(default_factory=list)


def read_folder(checkout: Checkout, path: str, options: Directory) -> Folder:
    walk = _Walk(checkout, path, options)
    walk.visit("")
    checkout.load(walk.files)
    folder, growth = Folder(bases=walk.bases), Growth("the source's objects")
    for file in walk.files:
        if _SKIP not in checkout.stored(file).replace(b"\0", b""):
            documents = _objects(checkout.name_of(file), checkout.read(file))
            growth.add([one.content for one in documents])
            folder.documents += documents
        if len(folder.documents) > limits.MAX_DOCUMENTS:
            raise past_limit(f"{checkout.name_of(path)}: {limits.TOO_MANY_DOCUMENTS}")
    # The folder stands for all that was read in it, and for any file that may appear.
    checkout.reads = {path}
    return folder


class _Walk:
    def __init__(self, checkout: Checkout, top: str, options: Directory) -> None:
        self._checkout, self._top, self._recurse = checkout, top, options.recurse
        self._include, self._exclude = Patterns(options.include or ["*"]), Patterns(options.exclude or [])
        # What is hidden counts only for a pattern that spells out its dot.
        self._hidden = [one for one in options.include or [] if _HIDDEN.search(one)]
        self._include_hidden = Patterns(self._hidden)
        self.files: list[str] = []
        self.bases: list[str] = []

    def _counts(self, relative: str) -> bool:
        include = self._include_hidden if "/." in f"/{relative}" else self._include
        return include.match(relative) and not self._exclude.match(relative)

    def visit(self, folder: str) -> None:
        self._checkout.inputs.count(1, 0)
        if folder.count("/") >= MAX_DEPTH:
            raise past_limit(f"{folder[:100]}… lies deeper than the limit of {MAX_DEPTH} folders; is a link circular?")
        for name in self._checkout.snapshot.children(joined(self._top, folder)):
            relative = joined(folder, name)
            path = joined(self._top, relative)
            if (name.startswith(".") and not self._hidden) or self._exclude.match(relative):
                continue
            if self._is_folder(path):
                if self._recurse and not self._is_built_by_a_tool(relative):
                    self.visit(relative)
            elif name.lower().endswith(_MANIFESTS) and self._counts(relative):
                self.files.append(path)
            elif name.lower().endswith(".jsonnet") and self._counts(relative):
                raise failure(f"{path}: Jsonnet is not rendered; commit its output, and name it in directory.exclude")

    def _is_folder(self, path: str) -> bool:
        try:
            return self._checkout.snapshot.is_folder(path)
        except SourceError:
            # A broken symlink, which matters if it may have led to a folder. One to a manifest fails when it is read.
            if self._recurse and not posixpath.splitext(path)[1]:
                raise
            return False

    def _is_built_by_a_tool(self, folder: str) -> bool:
        path = joined(self._top, folder)
        if self._checkout.has(joined(path, "Chart.yaml")) and self._counts(f"{folder}/Chart.yaml"):
            raise failure(
                f"{path} is a chart among plain files; name one folder in git.path, or this one in directory.exclude"
            )
        file = self._checkout.kustomization_in(path)
        if not file or not self._counts(f"{folder}/{file.rpartition('/')[2]}"):
            return False
        # A Component does nothing until a kustomization names it.
        if not any(one.content.get("kind") == "Component" for one in documents_in(file, self._checkout.read(file))):
            self.bases.append(path)
        return True


def _objects(name: str, content: bytes) -> list[Document]:
    try:
        documents = documents_in(name, content)
    except SourceError as error:
        if error.reason is not Reason.RENDER_FAILED or _names_a_type(content):
            raise
        if _is_list_of_settings(content):
            return []
        raise failure(f"{error}; {_ADVICE}") from None
    if not _names_a_type(content) and not any(_has_signs(one.content) for one in documents):
        return []
    documents = [one for one in documents if one.content]
    for document in documents:
        if missing := [key for key in ("apiVersion", "kind") if not document.content.get(key)]:
            raise failure(f"{document.place}: an object needs {' and '.join(missing)}; {_ADVICE}")
        if group_of(document.content) == "kustomize.config.k8s.io":
            raise failure(f"{document.place}: kustomize reads this only from a file named kustomization.yaml")
    return [one for one in documents if not _is_for_tools(one)]


def _names_a_type(content: bytes) -> bool:
    """At any depth, since a slip of indentation or a pair of brackets makes data of a manifest."""
    return re.search(rb"(?im)^[^#\n]*apiVersion", content.replace(b"\0", b"")) is not None


def _has_signs(value: Any) -> bool:
    return isinstance(value, dict) and any(key.lower() in _SIGNS for key in value)


def _is_list_of_settings(content: bytes) -> bool:
    """Such as a JSON patch or a playbook."""
    try:
        value = read_value(text_of(content))
    except UnreadableError:
        return False
    return isinstance(value, list) and not any(map(_has_signs, value))


def _is_for_tools(document: Document) -> bool:
    """kustomize leaves such an object out, so it must not come and go with `source.kustomize`."""
    mark = dig(document.content, "metadata", "annotations", "config.kubernetes.io/local-config")
    return mark not in (None, "false", False)
