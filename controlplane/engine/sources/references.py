"""What a source takes from the cluster: values and variables in ConfigMaps and Secrets."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_object
from controlplane.documents.redaction import texts_in
from controlplane.documents.values import Object
from controlplane.kinds.source import DataReference, Source, ValuesReference
from controlplane.sources.errors import Reason, SourceError

SECRET = ObjectType("v1", "Secret")


class References:
    def __init__(self, client: Callable[[], ClusterClient], namespace: str) -> None:
        self.secrets: set[str] = set()
        self._client = client
        self._namespace = namespace

    def value(self, reference: ValuesReference) -> bytes | None:
        value, place = (self._data(reference) or {}).get(reference.key), f"{reference.kind} {reference.name}"
        if value is None and not reference.optional:
            raise SourceError(Reason.NOT_FOUND, f"{place} has no key {reference.key}.")
        if value and reference.kind == SECRET.kind:
            try:
                self._learn(value.decode(errors="replace") if reference.target_path else read_object(value))
            except UnreadableError as error:
                raise SourceError(Reason.RENDER_FAILED, f"{place}, key {reference.key}: {error}") from None
        return value

    def variables(self, source: Source) -> dict[str, str] | None:
        if source.substitute is None and source.substitute_from is None:
            return None
        variables: dict[str, str] = {}
        for reference in source.substitute_from or []:
            data = self._data(reference) or {}
            # As in Flux, which takes line ends out of a value.
            texts = {key: value.decode(errors="replace").replace("\n", "") for key, value in data.items()}
            self._learn(texts if reference.kind == SECRET.kind else None)
            variables |= texts
        return variables | (source.substitute or {})

    def has_helm_release(self, name: str, namespace: str) -> bool:
        with self._reading(f"Helm's record of the release {name}") as client:
            return bool(next(client.pages(SECRET, namespace, f"owner=helm,name={name}"))["items"])

    def _data(self, reference: DataReference) -> dict[str, bytes] | None:
        return _data_in(live) if (live := self._live(reference)) else None

    def _live(self, reference: DataReference) -> Object | None:
        ref = ObjectRef(ObjectType("v1", reference.kind), self._namespace, reference.name)
        with self._reading(str(ref)) as client:
            live = client.get(ref)
        if live is None and not reference.optional:
            raise SourceError(Reason.NOT_FOUND, f"{ref} does not exist.")
        return live

    def _learn(self, secret: Any) -> None:
        self.secrets.update(texts_in(secret))

    @contextmanager
    def _reading(self, subject: str) -> Iterator[ClusterClient]:
        try:
            yield self._client()
        except ClusterError as error:
            raise SourceError(Reason.CLUSTER_FAILED, f"Cannot read {subject}: {error}") from None


def _data_in(live: Object) -> dict[str, bytes]:
    encoded, plain = (
        (live.get("data"), {}) if live["kind"] == SECRET.kind else (live.get("binaryData"), live.get("data"))
    )
    decoded = {key: base64.b64decode(value or "") for key, value in (encoded or {}).items()}
    return decoded | {key: value.encode() for key, value in (plain or {}).items()}
