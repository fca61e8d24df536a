"""The demo's chart repository: the example chart in three versions, packed in memory."""

import gzip
import hashlib
import io
import tarfile
from pathlib import Path

from controlplane.documents.reading import read_object
from controlplane.documents.writing import to_yaml

NAME = "hello"
PATH = "/charts"
# Each version's image tag. In a sandbox, the tag `broken` never starts.
_RELEASES = {"1.0.0": "1.27", "1.1.0": "1.28", "1.2.0": "broken"}


def repository_of(chart: Path) -> dict[str, bytes]:
    """Its files, by the path of their URL."""
    sources = {str(one.relative_to(chart)): one.read_bytes() for one in sorted(chart.rglob("*.yaml"))}
    files, entries = {}, []
    for version, tag in _RELEASES.items():
        about = read_object(sources["Chart.yaml"]) | {"version": version, "appVersion": tag}
        name, archive = f"{NAME}-{version}.tgz", _packed(sources | {"Chart.yaml": to_yaml(about).encode()})
        files[f"{PATH}/{name}"] = archive
        entries.append(about | {"urls": [name], "digest": hashlib.sha256(archive).hexdigest()})
    return files | {f"{PATH}/index.yaml": to_yaml({"apiVersion": "v1", "entries": {NAME: entries}}).encode()}


def _packed(files: dict[str, bytes]) -> bytes:
    """Without times, so that a version keeps its digest from one start to the next."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"{NAME}/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), mtime=0)
