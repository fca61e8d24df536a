"""Decrypts files that SOPS encrypted for an age key. Their content tells the format, as names are free."""

import base64
import contextlib
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import read_documents, read_object, text_of
from controlplane.documents.redaction import texts_in
from controlplane.documents.values import canonical, merge_patch
from controlplane.documents.withholding import PLACEHOLDER
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.programs import folders, running

MAX_PARTS = 200
SECONDS = 20
# In place of a repository's key, it gives a placeholder for each value.
WITHHELD_KEY = "withheld"
# A comment is no value: editors leave encrypted ones behind in plain files.
CIPHERTEXT = re.compile(r"ENC\[AES256_GCM,data:[\w+/=]*+,iv:[\w+/=]++,tag:[\w+/=]++,type:(?!comment)\w++\]", re.ASCII)
_SEPARATOR = re.compile(r"^---(?:[ \t]++(?:#.*+)?)?\n", re.MULTILINE)
_YAML_METADATA = re.compile(r"""^["']?sops["']?:.*+\n(?:(?:[ #].*+)?\n)*+""", re.MULTILINE)
_SETTING = re.compile(r'^\[(.*)\]$|^([^#;=\n][^=\n]*+)= *+("""(?s:.*?)"""|.*+)', re.MULTILINE)
_DOTENV = re.compile(r"(?:(?:#.*+|[\w.-]++=.*+)?\n)++")
_ALTERED = "it was changed after it was encrypted; edit it with sops, also where it is plain"
_PROBLEMS = {
    24: _ALTERED,
    25: _ALTERED,
    51: _ALTERED,
    128: "none of the repository's age keys opens it",
}


def decrypted(name: str, content: bytes, age_key: str | None) -> tuple[bytes, set[str]]:
    """The content in the clear, and the values that were encrypted. Plain content passes as it is.

    The key is None if there is one, but whoever named the file is not trusted with it.
    """
    if b"ENC[AES256_GCM," not in content.replace(b"\0", b""):
        return content, set()
    try:
        # Git may have given the file other line ends since, which sops takes for part of a value.
        text = re.sub(r"\r\n?", "\n", text_of(content))
        if not any(_holds_ciphertext(line) for line in text.split("\n")):
            return content, set()
        if re.match(r"\s*\{", text):
            return _json(name, text, age_key)
        for form, sign in (("dotenv", r"^sops_mac="), ("ini", r"^\[sops\]$")):
            if re.search(sign, text, re.MULTILINE):
                plain = _run(name, text, form, age_key)
                return plain, set(_secret_settings(text, text_of(plain)))
        return _yaml(name, text, age_key)
    except UnreadableError as error:
        raise _refusal(name, str(error)) from None


def _holds_ciphertext(line: str) -> bool:
    return not line.lstrip().startswith(("#", ";")) and CIPHERTEXT.search(line) is not None


def _refusal(name: str, problem: str) -> SourceError:
    return SourceError(Reason.DECRYPTION_FAILED, f"{name} is encrypted with SOPS and cannot be decrypted: {problem}")


def _run(name: str, text: str, form: str, age_key: str | None) -> bytes:
    if "BEGIN AGE ENCRYPTED FILE" not in text:
        has_metadata = "lastmodified" in text
        raise _refusal(name, "it has no age recipient" if has_metadata else "its sops metadata is missing")
    if age_key is None:
        raise _refusal(
            name, "it is named by a remote base without that age key, or by a repository that is not registered"
        )
    if not age_key.strip():
        raise _refusal(name, "its repository has no age key; a superuser registers one")
    if age_key == WITHHELD_KEY:
        return _with_placeholders(text, form).encode()
    arguments = ["--config", "/dev/null", "decrypt", "--input-type", form, "--output-type", form]
    environment = {"SOPS_AGE_KEY": age_key}
    try:
        with folders.scratch() as folder:
            finished = running.run(
                "sops", arguments, folder=folder, given=text.encode(), environment=environment, seconds=SECONDS
            )
    except SourceError as error:
        raise SourceError(error.reason, f"{name} is encrypted with SOPS: {error}") from None
    if finished.code:
        # What sops prints may quote a value or the key.
        raise _refusal(name, _PROBLEMS.get(finished.code, "its sops metadata is missing or damaged"))
    return finished.stdout


def _with_placeholders(text: str, form: str) -> str:
    if form == "binary":
        return PLACEHOLDER
    if form == "json":
        return CIPHERTEXT.sub(PLACEHOLDER, canonical(merge_patch(read_object(text), {"sops": None})).decode())
    metadata = {"yaml": _YAML_METADATA.pattern, "dotenv": r"^sops_.*+\n", "ini": r"^\[sops\]\n(?:[^\[\n].*+\n|\n)*+"}
    return CIPHERTEXT.sub(PLACEHOLDER, re.sub(metadata[form], "", text, flags=re.MULTILINE))


def _json(name: str, text: str, age_key: str | None) -> tuple[bytes, set[str]]:
    encrypted = read_object(text)
    is_whole = encrypted.keys() == {"data", "sops"} and isinstance(encrypted["data"], str)
    if is_whole and not name.lower().endswith(".json"):
        plain = _run(name, text, "binary", age_key)
        return plain, set(_secrets_of_whole(plain))
    plain = _run(name, text, "json", age_key)
    return plain, set(_secret_values(encrypted, _without_identity(read_object(plain))))


def _yaml(name: str, text: str, age_key: str | None) -> tuple[bytes, set[str]]:
    """Files that were encrypted apart, and plain ones, may have been joined since. Each part has its own MAC."""
    documents = [document for document in _SEPARATOR.split(text) if document.strip()]
    parts = [(metadata, list(part)) for metadata, part in groupby(documents, key=_metadata_of)]
    if len(parts) > MAX_PARTS:
        raise SourceError(Reason.LIMIT_EXCEEDED, f"{name} joins more than the limit of {MAX_PARTS} encrypted files")
    pieces, secrets = [], set[str]()
    for metadata, part in parts:
        piece = "---\n".join(part)
        if metadata:
            piece = text_of(_run(name, piece, "yaml", age_key))
            if len(opened := _SEPARATOR.split(piece)) != len(part):
                raise _refusal(name, "each --- between its documents must stand on a line of its own")
            for before, after in zip(part, opened, strict=True):
                secrets.update(_secret_values(read_object(before), _without_identity(read_object(after))))
        elif any(_holds_ciphertext(line) for line in piece.split("\n")):
            raise _refusal(name, "its sops metadata is missing")
        pieces.append(piece)
    return "---\n".join(pieces).encode(), secrets


def _metadata_of(document: str) -> str:
    metadata = _YAML_METADATA.search(document)
    mac = CIPHERTEXT.search(metadata[0]) if metadata else None
    return mac[0] if mac else ""


def _without_identity(plain: dict[str, Any]) -> dict[str, Any]:
    """By default sops encrypts an object's kind and name too, which every page shows."""
    if not (plain.keys() >= {"apiVersion", "kind"} and isinstance(plain.get("metadata"), dict)):
        return plain
    metadata = plain["metadata"] | dict.fromkeys(["name", "generateName", "namespace"])
    return plain | {"apiVersion": None, "kind": None, "metadata": metadata}


def _secret_values(encrypted: Any, plain: Any) -> Iterator[str]:
    if isinstance(encrypted, dict) and isinstance(plain, dict):
        for key, item in plain.items():
            yield from _secret_values(encrypted.get(key), item)
    elif isinstance(encrypted, list) and isinstance(plain, list):
        # sops keeps a comment in a list as one more item.
        values = [item for item in encrypted if not (isinstance(item, str) and item.endswith(",type:comment]"))]
        for before, after in zip(values, plain, strict=False):
            yield from _secret_values(before, after)
    elif isinstance(encrypted, str) and CIPHERTEXT.fullmatch(encrypted):
        yield from texts_in(plain)


def _settings(text: str) -> Iterator[tuple[tuple[str, str], str]]:
    """Of a dotenv or INI file, by section and key."""
    section = ""
    for match in _SETTING.finditer(text):
        if match[1] is None:
            yield (section, match[2].strip()), match[3]
        else:
            section = match[1]


def _secret_settings(encrypted: str | None, plain: str) -> Iterator[str]:
    readable = {key for key, value in _settings(encrypted or "") if not CIPHERTEXT.search(value)}
    for key, value in _settings(plain):
        if key not in readable:
            # kustomize keeps quotes and escapes, and a program that reads the file takes them off.
            yield from filter(None, [value, value.strip("\"'`").replace("\\n", "\n")])


def _secrets_of_whole(plain: bytes) -> Iterator[str]:
    """A file that was encrypted as one value may yet be taken apart, as manifests, values or variables."""
    try:
        yield plain.decode()
    except UnicodeDecodeError:
        yield base64.b64encode(plain).decode()
    with contextlib.suppress(UnreadableError):
        text = text_of(plain).replace("\r\n", "\n")
        if _DOTENV.fullmatch(text):
            yield from _secret_settings(None, text)
        for document in read_documents(text):
            yield from filter(None, texts_in(_without_identity(document.content)))
