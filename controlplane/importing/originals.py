"""The objects of Argo CD and Flux in the input, each with what was found about it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple
from unicodedata import normalize

from controlplane.documents.objects import group_of
from controlplane.documents.reading import Document
from controlplane.documents.values import dig
from controlplane.importing.fields import Fields, Finding

_ARGO_KINDS = ("Application", "ApplicationSet", "AppProject")
_DEPLOYING = {
    "argoproj.io": "Application",
    "kustomize.toolkit.fluxcd.io": "Kustomization",
    "helm.toolkit.fluxcd.io": "HelmRelease",
}


class Key(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def is_of_a_tool(group: str, kind: str) -> bool:
    """Other projects have an Application or a Kustomization too, and Argo Rollouts shares Argo CD's group."""
    return group.endswith(".toolkit.fluxcd.io") or (group == "argoproj.io" and kind in _ARGO_KINDS)


def _kind_meant(group: str, kind: str) -> str | None:
    """For a slip in a kind that deploys, which would otherwise be left aside like any other object."""
    if kind in _ARGO_KINDS or not (meant := _DEPLOYING.get(group)):
        return None
    return (
        meant
        if kind != meant and get_close_matches(normalize("NFKC", kind).lower(), [meant.lower()], cutoff=0.8)
        else None
    )


class Original:
    def __init__(self, document: Document, namespace: str) -> None:
        self.content, self.place = document.content, document.place
        self.findings: list[Finding] = []
        # For a source: whether a Kustomization or a HelmRelease names it.
        self.is_used = False
        self.top = Fields(self.content, self.findings)
        self.top.skip("apiVersion", "status")
        self.top.refuse_if_set("sops", "the object is encrypted; import it as the cluster has it")
        self.metadata, self.spec = self.top.child("metadata"), self.top.child("spec")
        self.key = Key(
            self.top.text("kind"), self.metadata.text("namespace", namespace), self.metadata.required("name")
        )

    @property
    def is_refused(self) -> bool:
        return any(finding.is_fatal for finding in self.findings)

    def name_the_unread(self) -> None:
        self.findings += [Finding(field, "is not carried over") for field in self.top.unread()]


class Originals:
    def __init__(self, documents: Iterable[Document], namespace: str) -> None:
        self._by_key: dict[Key, Original] = {}
        # Objects of any other kind, which are counted and never looked into.
        self.others: Counter[str] = Counter()
        for document in documents:
            kind = str(document.content.get("kind") or "without a kind")
            group = group_of(document.content)
            if meant := _kind_meant(group, kind):
                misspelt = Original(Document(document.content | {"kind": meant}, document.place), namespace)
                misspelt.top.refuse("kind", f"must be spelt {meant}")
                self._add(misspelt)
            elif is_of_a_tool(group, kind):
                self._add(Original(document, namespace))
            else:
                self.others[kind] += 1

    def __iter__(self) -> Iterator[Original]:
        return iter(self._by_key.values())

    def get(self, key: Key) -> Original | None:
        return self._by_key.get(key)

    def _add(self, original: Original) -> None:
        first = self._by_key.setdefault(original.key, original)
        if dig(first.content, "spec") != dig(original.content, "spec"):
            first.top.refuse("", f"is also at {original.place}, with another spec; give only the one in force")
