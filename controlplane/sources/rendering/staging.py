"""Lays out for kustomize what a kustomization refers to, and nothing else.

Each kustomization gets a folder with copies of its own files, in the clear and under names of ours. So kustomize's
load restrictor stays on although `../` works, and a reference that we did not rewrite leads nowhere.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from controlplane.documents.reading import Document, text_of
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_apply_body
from controlplane.documents.yaml_reader import YamlReader
from controlplane.sources.errors import SourceError
from controlplane.sources.rendering import references
from controlplane.sources.rendering.checkouts import Inputs, documents_in, failure, past_limit, reading
from controlplane.sources.rendering.growth import Growth
from controlplane.sources.rendering.kustomizations import Kustomization, kustomization_at
from controlplane.sources.rendering.locations import File, Location, Locator
from controlplane.sources.rendering.references import Role

MAX_DEPTH = 30
LONGEST_REFERENCE = 4_000
GIVEN = "staged-objects"
# As kustomize prints one, in an error or an annotation.
STAGED_PATH = re.compile(
    r"(?:\.\./)*(?:(?:staged-folder-\d+/)?(?P<file>staged-file-\d+|staged-objects)"
    r"|(?P<folder>staged-folder-\d+)(?P<its_file>/kustomization\.yaml)?)"
)
_NO_CHARTS = "kustomize does not inflate charts here; give the chart a bundle of its own, with source.kustomize"


class _PlacedError(SourceError):
    """Already names the line of the reference that led to it."""


def joined_documents(contents: Sequence[Object]) -> bytes:
    return b"".join(b"---\n" + to_apply_body(content) + b"\n" for content in contents)


class Stage:
    def __init__(self, root: Path, locator: Locator) -> None:
        self.root, self._locator = root, locator
        # A file that many kustomizations name is copied as often.
        self._copies = Inputs()
        self._growth = Growth("the kustomization's files")
        # By staged name.
        self.names = {GIVEN: "the source"}
        self.kustomizations: dict[str, Kustomization] = {}
        self.documents: dict[str, list[Document]] = {}
        self._folders: dict[tuple[Location, str], str] = {}
        self._open: list[str] = []

    def add(
        self, kustomization: Kustomization, user: Kustomization | None = None, given: Sequence[Object] = ()
    ) -> None:
        """`user` is the one whose plugins it configures, and whose files those name. `given` are more resources."""
        self._growth.add(kustomization.content)
        kustomization.staged = self._new_name("folder", kustomization.folder.name)
        self.kustomizations[kustomization.staged] = kustomization
        (self.root / kustomization.staged).mkdir()
        for key, value in kustomization.content.items():
            if value and key.casefold() in ("helmcharts", "helmchartinflationgenerator"):
                raise failure(f"{kustomization.place_of(key)}: {key}: {_NO_CHARTS}")
        self._locator.load(kustomization.folder, kustomization.content)
        self._open.append(kustomization.name)
        rewrite = self._rewriter(kustomization, user)
        content: Object = references.rewritten(kustomization.content, references.KUSTOMIZATION, rewrite)
        self._open.pop()
        if given:
            content["resources"] = [GIVEN, *content.get("resources", [])]
            self._write(kustomization, GIVEN, joined_documents(given))
        self._write(kustomization, "kustomization.yaml", to_apply_body(content))

    def _write(self, kustomization: Kustomization, name: str, content: bytes) -> None:
        (self.root / kustomization.staged / name).write_bytes(content)

    def name_of(self, path: re.Match[str]) -> str:
        """The repository's name for a STAGED_PATH."""
        if path["its_file"] and path["folder"] in self.kustomizations:
            return self.kustomizations[path["folder"]].name
        return self.names.get(path["file"] or path["folder"], path[0])

    def _new_name(self, kind: str, name: str) -> str:
        staged = f"staged-{kind}-{len(self.names)}"
        self.names[staged] = name
        return staged

    def _rewriter(self, holder: Kustomization, user: Kustomization | None) -> Callable[[Role, str], str]:
        def rewrite(role: Role, reference: str) -> str:
            try:
                return self._staged(holder, role, reference, user)
            except _PlacedError:
                raise
            except SourceError as error:
                has_a_line = re.search(r", (document|line) \d", str(error))
                place = "" if has_a_line else f"{holder.place_of(reference)}: "
                raise _PlacedError(error.reason, f"{place}{error}") from None

        return rewrite

    def _staged(self, holder: Kustomization, role: Role, reference: str, user: Kustomization | None) -> str:
        if role in (Role.PLUGIN, Role.MERGE_PATCH) and re.search(r"\n|: |^\{", reference):
            self._copies.count(1, len(reference))
            inline = File(f"{holder.place_of(reference)}, inline", reference.encode())
            return self._plugins(holder, inline).decode() if role is Role.PLUGIN else reference
        if len(reference) > LONGEST_REFERENCE:
            raise past_limit(f"a path or URL is longer than the limit of {LONGEST_REFERENCE:,} characters")
        if role is Role.KEYED_FILE:
            key, _, path = reference.partition("=") if "=" in reference else ("", "", reference)
            file = self._locator.file(holder.folder, path)
            return f"{key or posixpath.basename(path)}={self._copy(holder, file.name, file.content)}"
        if role not in (Role.RESOURCE, Role.COMPONENT, Role.PLUGIN):
            file = self._locator.file(holder.folder, reference)
            return self._copy(holder, file.name, _as_text(file, role))
        found = self._locator.file_or_folder(holder.folder, reference)
        user = holder if role is Role.PLUGIN else user
        if isinstance(found, Location):
            return f"../{self._folder(found, user)}"
        if role is Role.COMPONENT:
            raise failure(f"{found.name} is a file, and a component is a folder")
        return self._copy(holder, found.name, self._plugins(user, found)) if user else self._manifests(holder, found)

    def _copy(self, holder: Kustomization, name: str, content: bytes) -> str:
        self._copies.count(1, len(content))
        staged = self._new_name("file", name)
        self._write(holder, staged, content)
        return staged

    def _folder(self, folder: Location, user: Kustomization | None) -> str:
        key = folder, user.staged if user else ""
        if key not in self._folders:
            kustomization = kustomization_at(folder)
            if kustomization.name in self._open:
                raise failure(f"{folder.name} includes itself")
            if len(self._open) > MAX_DEPTH:
                raise past_limit(f"kustomizations are nested deeper than the limit of {MAX_DEPTH}")
            self._copies.count(1, 0)
            self.add(kustomization, user)
            self._folders[key] = kustomization.staged
        return self._folders[key]

    def _documents_in(self, file: File) -> list[Document]:
        documents = documents_in(file.name, file.content)
        self._growth.add([one.content for one in documents])
        return documents

    def _manifests(self, holder: Kustomization, file: File) -> str:
        documents = [one for one in self._documents_in(file) if one.content]
        for document in documents:
            for keys in (["kind"], ["metadata", "name"]):
                if not dig(document.content, *keys):
                    raise failure(f"{document.place}: kustomize needs {'.'.join(keys)} in each object")
        # YAML stays as it was written, since kustomize takes `on` and `yes` for text where kubectl does not.
        text = _text_of(file)
        is_json = text.lstrip().startswith("{")
        staged = self._copy(
            holder, file.name, joined_documents([one.content for one in documents]) if is_json else text.encode()
        )
        self.documents[staged] = documents
        return staged

    def _plugins(self, user: Kustomization, file: File) -> bytes:
        configurations = []
        for document in self._documents_in(file):
            content, kind = document.content, str(document.content.get("kind"))
            if kind == "HelmChartInflationGenerator":
                raise failure(f"{document.place}: {_NO_CHARTS}")
            if content.get("apiVersion") != "builtin":
                advice = "list encrypted files under resources" if kind == "ksops" else "commit what it makes"
                raise failure(f"{document.place}: the plugin {kind[:63]} is not built in, and no other runs; {advice}")
            if kind == "ValueAddTransformer" and not content.get("value"):
                content["value"] = posixpath.basename(user.folder.name)
            fields = references.PLUGINS.get(kind, {})
            configurations.append(references.rewritten(content, fields, self._rewriter(user, None)))
        return joined_documents(configurations)


def _text_of(file: File) -> str:
    """kustomize sees a --- only after LF, and otherwise drops the documents that follow."""
    return re.sub(r"\r\n?|[\x85\u2028\u2029](?=---)", "\n", text_of(file.content))


def _as_text(file: File, role: Role) -> bytes:
    """In UTF-8. Our reader goes first, since kustomize's errors name no file."""
    with reading(file.name):
        text = _text_of(file)
        if role is not Role.VARIABLES and not text.startswith("{"):
            list(YamlReader(text).documents())
    return text.encode()
