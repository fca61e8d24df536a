"""One version of a chart, wherever it is from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import archives


@dataclass(frozen=True)
class Chart:
    name: str
    version: str
    # sha256:… of the archive in an index, or of the manifest in a registry. Empty if an index states none.
    digest: str
    # Downloads it unless it is cached.
    archive: Callable[[], bytes] = field(repr=False, compare=False)

    def unpack(self, into: Path) -> Path:
        """The chart's folder."""
        return archives.unpack(self.archive(), into)


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def verified(content: bytes, digest: str, what: str) -> bytes:
    if digest and digest_of(content) != digest:
        raise SourceError(Reason.FETCH_FAILED, f"{what} does not match the digest that its repository states.")
    return content
