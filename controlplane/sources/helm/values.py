"""The values that helm gets. Each layer is a file of its own, so that helm alone decides how they merge."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from controlplane.documents.redaction import texts_in
from controlplane.documents.writing import to_apply_body
from controlplane.kinds.source import Helm, ValuesReference
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.charts import Chart
from controlplane.sources.fetching.snapshots import Snapshot
from controlplane.sources.helm.assembly import Part
from controlplane.sources.helm.files import Reader, as_text
from controlplane.sources.programs import folders
from controlplane.sources.rendering import sops
from controlplane.sources.rendering.request import Request

FILE = "values.yaml"
# A longer text does not turn up in other objects by chance.
LONGEST_WORD = 7
# A bare comma or equals sign would start another assignment, of another file.
_KEY = r"(?:[^\\.,=\[]|\\.)+(?:\[[0-9]{1,5}\])*"
_TARGET_PATH = re.compile(rf"{_KEY}(?:\.{_KEY})*")
_INTEGER = re.compile(rb"0|-?[1-9][0-9]{0,17}")
_QUOTED = re.compile(rb"""(["'])(.*)\1""", re.DOTALL)


def default_values(snapshot: Snapshot | None, path: str, chart: Chart | None) -> str | None:
    """The chart's values.yaml, comments included. None if there is no chart, or it has no such file."""
    content = None
    if chart:
        with folders.scratch() as scratch:
            file = chart.unpack(scratch) / FILE
            content = file.read_bytes() if file.is_file() else None
    elif snapshot:
        files = [posixpath.normpath(posixpath.join(path.lstrip("/"), name)) for name in (FILE, "Chart.yaml")]
        content = snapshot.read(files[0]) if all(map(snapshot.is_file, files)) else None
    return None if content is None else as_text(FILE, content)


class Values:
    def __init__(self, request: Request, scratch: Path, reader: Reader, secrets: set[str]) -> None:
        """What turns out to be secret is added to `secrets`."""
        self.reads: set[str] = set()
        self._request = request
        self._scratch = scratch
        self._reader = reader
        self._secrets = secrets

    def decrypt_defaults(self, part: Part) -> None:
        """Somebody else's archive gets no key: it could otherwise have us decrypt anything for it."""
        file, name = part.folder / FILE, posixpath.join(part.place, FILE)
        if not file.is_file():
            return
        try:
            plain = self._decrypted(name, file.read_bytes(), self._age_key() if part.is_in_git else "")
        except SourceError as error:
            if part.is_in_git:
                raise
            problem = "is encrypted with SOPS, and a packaged chart's own values are not decrypted."
            raise SourceError(error.reason, f"{name} {problem}") from None
        file.write_bytes(as_text(name, plain).encode())

    def default_words(self, texts: set[str], parts: Iterable[Part]) -> set[str]:
        """Those of the texts that are short and among the charts' default values, such as the user name "admin"."""
        words, found = {text for text in texts if len(text) <= LONGEST_WORD}, set[str]()
        for file in (part.folder / FILE for part in parts):
            if words - found and file.is_file():
                with suppress(SourceError):
                    found |= words.intersection(texts_in(self._reader.mappings(FILE, file.read_bytes())))
        return found

    def arguments(self, chart: Part) -> list[str]:
        """Of helm, run in the scratch folder. No secret is among them."""
        arguments = []
        for number, (option, content) in enumerate(self._layers(chart), 1):
            if option.startswith("--set="):
                arguments.append(f"{option}={content.decode()}")
            else:
                (self._scratch / f"values-{number}").write_bytes(content)
                arguments.append(f"{option}=values-{number}")
        return arguments

    def _layers(self, chart: Part) -> Iterator[tuple[str, bytes]]:
        """Lowest first, except that helm puts each --set and --set-file over all files."""
        helm = self._request.source.helm or Helm()
        for path in helm.values_files or []:
            name, content = self._file(path, chart)
            yield "--values", self._checked(name, self._decrypted(name, content, self._age_key()))
        for reference, held in zip(helm.values_from or [], self._request.values_from, strict=True):
            if held is not None:
                yield self._referred(reference, held)
        for values in (helm.values, helm.secret_values):
            if values:
                yield "--values", to_apply_body(values) + b"\n"

    def _file(self, path: str, chart: Part) -> tuple[str, bytes]:
        git, snapshot = self._request.source.git, self._request.snapshot
        where = "repository" if git else "chart"
        name = posixpath.normpath(posixpath.join(git.path if git else "", path).lstrip("/"))
        if "://" in path or not path.isprintable() or name.split("/")[0] == "..":
            raise SourceError(Reason.RENDER_FAILED, f"valuesFiles: {path!r} is not a path inside the {where}.")
        if snapshot and git:
            self.reads.add(name)
            if snapshot.is_file(name):
                return name, snapshot.read(name)
        elif (file := chart.folder / name).is_file():
            return name, file.read_bytes()
        raise SourceError(Reason.NOT_FOUND, f"valuesFiles: the {where} has no file {name}.")

    def _referred(self, reference: ValuesReference, content: bytes) -> tuple[str, bytes]:
        name, is_secret = f"{reference.kind} {reference.name}, key {reference.key}", reference.kind == "Secret"
        if not (path := reference.target_path):
            return "--values", self._checked(name, content, is_secret)
        if not (path.isprintable() and _TARGET_PATH.fullmatch(path)):
            problem = r"must be a path such as auth.password, hosts[0].name or annotations.example\.com/key"
            raise SourceError(Reason.RENDER_FAILED, f"{name}: the targetPath {path!r} {problem}.")
        # As in Flux, where quotes keep a value text. A Secret's digits must not go on a command line.
        if content.lower() in (b"true", b"false") or (_INTEGER.fullmatch(content) and not is_secret):
            return f"--set={path}", content
        content = quoted[2] if (quoted := _QUOTED.fullmatch(content)) else content
        if is_secret:
            self._secrets.add(content.decode(errors="replace"))
        return f"--set-file={path}", content

    def _checked(self, name: str, content: bytes, is_secret: bool = False) -> bytes:
        """helm's own message would name our copy of the file, and may quote a value."""
        mappings = self._reader.mappings(name, content)
        if is_secret:
            self._secrets.update(texts_in(mappings))
        return as_text(name, content).encode()

    def _decrypted(self, name: str, content: bytes, age_key: str) -> bytes:
        plain, secrets = sops.decrypted(name, content, age_key)
        self._secrets |= secrets
        return plain

    def _age_key(self) -> str:
        source = self._request.source
        url = source.git.url if source.git else source.chart.repository if source.chart else ""
        return self._request.fetcher.access_for(url).age_key
