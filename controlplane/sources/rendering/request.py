"""What a render is given, and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from controlplane.clusters.client import ClusterClient
from controlplane.documents.reading import Document
from controlplane.kinds.source import Source
from controlplane.sources.fetching.charts import Chart
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.fetching.snapshots import Snapshot


@dataclass(frozen=True)
class Request:
    # With its secretValues in the clear.
    source: Source = field(repr=False)
    # The bundle's.
    name: str
    namespace: str
    fetcher: Fetcher
    snapshot: Snapshot | None
    chart: Chart | None
    # Acts with the bundle's rights.
    cluster: ClusterClient
    is_upgrade: bool = False
    # The content for each of helm.valuesFrom; None for an optional one that is absent.
    values_from: Sequence[bytes | None] = field(default=(), repr=False)
    # substitute over substituteFrom; None turns substitution off.
    variables: Mapping[str, str] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Rendered:
    documents: list[Document] = field(repr=False)
    # Each path of the snapshot, present or absent, that the documents depend on.
    reads: frozenset[str] = frozenset()
    # What SOPS decrypted, and what `lookup` read from Secrets.
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
