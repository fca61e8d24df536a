"""What a render is given, and what it gives."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from controlplane.clusters.client import ClusterClient
from controlplane.documents.reading import Document
from controlplane.documents.redaction import Redactor
from controlplane.documents.withholding import PLACEHOLDER
from controlplane.kinds.source import Source
from controlplane.sources.errors import Reason, SourceError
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
    # Acts with the bundle's rights. Only a chart needs it.
    cluster: ClusterClient | None
    is_upgrade: bool = False
    # The content for each of helm.valuesFrom; None for an optional one that is absent.
    values_from: Sequence[bytes | None] = field(default=(), repr=False)
    # substitute over substituteFrom; None turns substitution off.
    variables: Mapping[str, str] | None = field(default=None, repr=False)
    # For a render that is to get no secret: what it went without is added here.
    withheld: set[str] | None = None

    @contextmanager
    def masking(self, secrets: Collection[str], shortened: Callable[[str], str] = str) -> Iterator[None]:
        """Its failures quote no secret that is known by then, and no path of this machine."""
        try:
            yield
        except OSError as error:
            problem = f"The server cannot lay out the source's files: {error.strerror}."
            raise SourceError(Reason.FETCH_FAILED, problem) from None
        except SourceError as error:
            redactor = Redactor()
            redactor.learn([*secrets, self.source.helm and self.source.helm.secret_values])
            raise SourceError(error.reason, redactor.message(shortened(redactor.hide(str(error))))) from None
        finally:
            if self.withheld is not None and PLACEHOLDER in secrets:
                self.withheld.add("encrypted values")


@dataclass(frozen=True)
class Rendered:
    documents: list[Document] = field(repr=False)
    # Each path of the snapshot, present or absent, that the documents depend on.
    reads: frozenset[str] = frozenset()
    # What SOPS decrypted, and what `lookup` read from Secrets.
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
