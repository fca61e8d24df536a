"""A look for a plan from which secrets are withheld. It notes what its render went without."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from controlplane.clusters.client import ClusterClient
from controlplane.documents.values import Object, dig
from controlplane.documents.withholding import PLACEHOLDER, is_incomplete
from controlplane.engine.censoring import Censor
from controlplane.engine.sources.looks import Look
from controlplane.engine.sources.references import SECRET, References
from controlplane.kinds.source import DataReference, ValuesReference
from controlplane.sources.access import Access
from controlplane.sources.errors import SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.rendering import sops
from controlplane.sources.rendering.request import Rendered, Request
from controlplane.store.models import Resource
from controlplane.store.origins import Origin

# A kind, a namespace and a name.
_Named = tuple[str, str, str]


class WithholdingLook(Look):
    def __init__(self, resource: Resource, fetcher: Fetcher) -> None:
        def without_key(url: str) -> Access:
            access = fetcher.access_for(url)
            return replace(access, age_key=sops.WITHHELD_KEY) if access.age_key else access

        super().__init__(resource, fetcher.with_access(without_key))
        self.lacked: set[str] = set()
        self._vetted: set[_Named] = set()
        self._references = _WithheldReferences(
            self._client_if_up, self._namespace, Censor(resource), self._vetted, self.lacked
        )

    def without_rendering(self) -> Origin | None:
        """Real values may go into a digest, which tells only whether an editor's inputs have changed."""
        stored = Resource.objects.filter(pk=self.resource.pk).first()
        self._vetted |= _references_of(stored) if stored else set()
        if self.reads_cluster and _references_of(self.resource) <= self._vetted:
            whole = Look(self.resource, self._fetcher)
            whole.origin, whole.parent, whole.impersonates = self.origin, self.parent, self.impersonates
            with suppress(SourceError):
                return whole.without_rendering()
        return super().without_rendering()

    def _rendered(self, request: Request) -> Rendered:
        if is_incomplete(dig(self.resource.spec, "source", "helm", "secretValues")):
            self.lacked.add("secretValues")
        return super()._rendered(replace(request, withheld=self.lacked))


def _references_of(resource: Resource) -> set[_Named]:
    source, namespace = resource.spec.get("source"), resource.namespace or resource.spec.get("namespace", "")
    named = [*(dig(source, "substituteFrom") or ()), *(dig(source, "helm", "valuesFrom") or ())]
    return {(one["kind"], namespace, one["name"]) for one in named}


class _WithheldReferences(References):
    """Only what the stored resource names is read at all, since a template can print whatever it is given."""

    def __init__(
        self,
        client: Callable[[], ClusterClient],
        namespace: str,
        censor: Censor,
        vetted: Collection[_Named],
        lacked: set[str],
    ) -> None:
        super().__init__(client, namespace)
        self._censor = censor
        self._vetted = vetted
        self._lacked = lacked

    def value(self, reference: ValuesReference) -> bytes | None:
        if reference.kind != SECRET.kind and self._is_vetted(reference):
            value = super().value(reference)
            if value != PLACEHOLDER.encode():
                return value
        self._lacked.add(f"{reference.kind} {reference.name}")
        return PLACEHOLDER.encode() if reference.target_path else None

    def _live(self, reference: DataReference) -> Object | None:
        if self._is_vetted(reference):
            live = super()._live(reference)
            if live is None or (censored := self._censor.censored(live)) == live:
                return live
            # The decoded placeholder of a Secret's key would be no text.
            keys = {key: PLACEHOLDER for section in ("data", "binaryData") for key in live.get(section) or ()}
            texts = {} if reference.kind == SECRET.kind else censored.get("data") or {}
            found = {"kind": "ConfigMap", "data": keys | texts}
        else:
            found = None
        self._lacked.add(f"{reference.kind} {reference.name}")
        return found

    def _is_vetted(self, reference: DataReference) -> bool:
        return (reference.kind, self._namespace, reference.name) in self._vetted
