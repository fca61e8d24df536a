"""Reads what helm wrote: a file for each template that gave objects, and one for each file of `crds/`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from controlplane.documents import limits
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import Document, unlisted
from controlplane.documents.values import Object, canonical, dig, storable
from controlplane.kinds.hooks import is_test
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.helm.files import Reader
from controlplane.sources.rendering.growth import MAX_BYTES

_IN_CRDS = re.compile(r"[^/]+(/charts/[^/]+)*/crds/")


class Output:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        # Definitions can take a second to parse, and are needed both before and after helm runs.
        self._parsed: dict[bytes, list[Object]] = {}

    def definitions_in(self, charts: Iterable[Path]) -> Iterator[Object]:
        """Before helm runs. A file that cannot be read may be a disabled subchart's, so it is reported only later."""
        with suppress(SourceError):
            for path in (path for chart in charts for path in sorted((chart / "crds").rglob("*"))):
                if path.suffix.lower() in (".yaml", ".yml", ".json") and path.is_file():
                    yield from self._definitions(path.name, path.read_bytes())

    def read(self, folder: Path) -> tuple[list[Document], list[Document]]:
        """Those of `crds/`, and the others. Each by its template's path, as helm's own order is lost in the files."""
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        if sum(path.stat().st_size for path in files) > MAX_BYTES:
            problem = f"the chart's output is larger than the limit of {MAX_BYTES // 2**20} MiB."
            raise SourceError(Reason.LIMIT_EXCEEDED, problem)
        definitions: dict[bytes, Document] = {}
        others: list[Document] = []
        for path in files:
            name = storable(path.relative_to(folder).as_posix())
            # helm starts a file with `---` and a comment, and ends it with a line break.
            content = path.read_bytes().split(b"\n", 2)[-1]
            if _IN_CRDS.match(name):
                # Two aliases of a subchart bring the same definitions, and `helm install` keeps the first.
                for one in _placed(name, self._definitions(name, content[:-1])):
                    definitions.setdefault(
                        canonical([one.content.get("kind"), dig(one.content, "metadata", "name")]), one
                    )
            else:
                manifests = self._reader.mappings(f"the output of {name}", content)
                # helm's --skip-tests would also drop a hook that has other events too.
                others += _placed(name, [one for one in manifests if not is_test(one)])
            if len(definitions) + len(others) > limits.MAX_DOCUMENTS:
                problem = f"the chart gives more than the limit of {limits.MAX_DOCUMENTS:,} objects."
                raise SourceError(Reason.LIMIT_EXCEEDED, problem)
        return list(definitions.values()), others

    def _definitions(self, name: str, content: bytes) -> list[Object]:
        if content not in self._parsed:
            self._parsed[content] = self._reader.mappings(name, content)
        return self._parsed[content]


def _placed(name: str, manifests: list[Object]) -> list[Document]:
    """With no line: those of the output are not the template's."""
    places = [name] if len(manifests) == 1 else [f"{name}, document {n}" for n in range(1, len(manifests) + 1)]
    try:
        return [item for whole in map(Document, manifests, places) for item in unlisted(whole)]
    except UnreadableError as error:
        raise SourceError(Reason.RENDER_FAILED, str(error)) from None
