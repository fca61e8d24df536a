"""For kinds whose spec holds whole Kubernetes objects: checking them, and finding their secrets."""

import base64
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from controlplane.documents.values import Object, canonical, dig, field_path
from controlplane.kinds.declarations import ValuePath
from controlplane.kinds.signals import FieldError

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
MAX_DATA_BYTES = 2**20
MAX_OBJECT_BYTES = 3 * 2**19

_API_VERSION = re.compile(r"(?:[a-z0-9][-a-z0-9.]{0,252}/)?[a-z][a-z0-9]{0,62}")
_KIND = re.compile(r"[A-Z][A-Za-z0-9]{0,62}")
_NAME = re.compile(r"(?!\.\.?$)[^/%\s]{1,253}")
_SECRET_FIELDS = {"apiVersion", "kind", "metadata", "type", "data", "stringData", "immutable"}


def _is_secret(manifest: Any) -> bool:
    """Whatever its apiVersion: a Secret with a typo there still holds secrets."""
    return bool(dig(manifest, "kind") == "Secret")


def secrets_among(field: str) -> Callable[[Object], Iterator[ValuePath]]:
    """For `Kind.sensitive`: the values of the Secrets in the spec's list of that name."""

    def paths(spec: Object) -> Iterator[ValuePath]:
        objects = spec.get(field)
        for index, manifest in enumerate(objects if isinstance(objects, list) else []):
            if not _is_secret(manifest):
                continue
            for section in ("data", "stringData"):
                if isinstance(values := manifest.get(section), dict):
                    yield from ((field, index, section, key) for key in values)
            yield field, index, "metadata", "annotations", LAST_APPLIED

    return paths


def check_objects(objects: Sequence[Object], field: str) -> Iterator[FieldError]:
    """What can be known without a cluster. No message quotes a value."""
    for index, manifest in enumerate(objects):
        name = dig(manifest, "metadata", "name")
        subject = f" (in {str(manifest.get('kind'))[:63]} {name[:253]})" if isinstance(name, str) else ""
        for path, problem in (*_identity_problems(manifest), *_data_problems(manifest)):
            yield FieldError(field_path([*field.split("."), index, *path]), problem + subject)


def _identity_problems(manifest: Object) -> Iterator[tuple[ValuePath, str]]:
    for path, pattern, example in (
        (("apiVersion",), _API_VERSION, "apps/v1"),
        (("kind",), _KIND, "Deployment"),
        (("metadata", "name"), _NAME, "web"),
    ):
        value = dig(manifest, *path)
        if not (isinstance(value, str) and pattern.fullmatch(value)):
            yield path, f"{'is required' if value is None else 'is not valid'}, as in {example}"
    if str(manifest.get("kind")).endswith("List") and "items" in manifest:
        yield ("kind",), "a List cannot be an object; give its items"
    namespace = dig(manifest, "metadata", "namespace")
    if namespace not in (None, "") and not (isinstance(namespace, str) and _NAME.fullmatch(namespace)):
        yield ("metadata", "namespace"), "is not a valid name"
    for section in ("labels", "annotations"):
        yield from _text_problems(dig(manifest, "metadata", section), "metadata", section)


def _text_problems(values: Any, *path: str) -> Iterator[tuple[ValuePath, str]]:
    if not isinstance(values, dict | None):
        yield path, "must be an object"
        return
    for key, value in (values or {}).items():
        if not isinstance(value, str | None):
            yield (*path, key), "must be text; put it in quotes"


def _data_problems(manifest: Object) -> Iterator[tuple[ValuePath, str]]:
    if _is_secret(manifest):
        # A value under a misspelt stringData would be stored unsealed.
        yield from (((key,), "unknown field") for key in manifest.keys() - _SECRET_FIELDS)
        size = yield from _measure(manifest, plain="stringData", encoded="data")
    elif (manifest.get("apiVersion"), manifest.get("kind")) == ("v1", "ConfigMap"):
        size = yield from _measure(manifest, plain="data", encoded="binaryData")
    else:
        if (size := len(canonical(manifest))) > MAX_OBJECT_BYTES:
            yield (), f"is {size // 1024} KiB, and a cluster stores at most {MAX_OBJECT_BYTES // 1024} KiB"
        return
    if size > MAX_DATA_BYTES:
        yield ("data",), f"is {size // 1024} KiB, and Kubernetes allows at most 1 MiB"


def _measure(manifest: Object, plain: str, encoded: str) -> Generator[tuple[ValuePath, str], None, int]:
    size = 0
    for section in (plain, encoded):
        values = manifest.get(section)
        yield from _text_problems(values, section)
        for key, value in values.items() if isinstance(values, dict) else []:
            text = value if isinstance(value, str) else ""
            try:
                size += len(text.encode() if section == plain else _decode(text))
            except ValueError:
                yield (section, key), f"must be base64; plain text goes under {plain}"
    return size


def _decode(text: str) -> bytes:
    return base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
