"""For kinds whose spec holds whole Kubernetes objects: checking them, and finding their secrets."""

import base64
import re
import unicodedata
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from controlplane.documents.objects import group_of, is_list, may_be_custom
from controlplane.documents.values import Object, canonical, dig, field_path
from controlplane.kinds.declarations import ValuePath
from controlplane.kinds.hooks import name_of, order_problems
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import FieldError

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
MAX_DATA_BYTES = 2**20
MAX_OBJECT_BYTES = 3 * 2**19
# Most kinds stop at 253, but roles and bindings have no limit of their own.
LONGEST_NAME = 512

_API_VERSION = re.compile(r"(?:[a-z0-9][-a-z0-9.]{0,252}/)?[a-z][-a-z0-9]{0,62}")
_KIND = re.compile(r"[A-Za-z][-A-Za-z0-9]{0,62}")
_KIND_IN_JSON = re.compile(rb'"kind":"(\w+)"')
SECRET_FIELDS = {"apiVersion", "kind", "metadata", "type", "data", "stringData", "immutable"}

Sensitive = Iterable[str | Callable[[Object], Iterable[ValuePath]]]
# A value's path, and the object that holds it under the path's last key.
Slot = tuple[ValuePath, Object]


def secrets_among(field: str) -> Callable[[Object], Iterator[ValuePath]]:
    """For `Kind.sensitive`: the values of the Secrets in the spec's list of that name, however they are nested."""
    return partial(_secrets_in_list, field)


def _secrets_in_list(field: str, spec: Object) -> Iterator[ValuePath]:
    objects = spec.get(field)
    for index, manifest in enumerate(objects if isinstance(objects, list) else []):
        yield from ((field, index, *path) for path in secrets_within(manifest))


def secrets_within(manifest: Any) -> list[ValuePath]:
    """The values of every Secret and the sensitive ones of our own kinds, at any depth."""
    # Every pass asks this of every object, and walking a large one takes far longer than serialising it.
    for kind in _KIND_IN_JSON.findall(orjson.dumps(manifest)):
        if kind.lower() in (b"secret", b"secretlist") or installed().by_name(kind.decode()):
            return list(dict.fromkeys(_secrets_under(manifest, ())))
    return []


def _secrets_under(value: Any, path: ValuePath, kind: str = "") -> list[ValuePath]:
    """Whatever the apiVersion and the capitals: a Secret with a typo there still holds secrets."""
    if isinstance(value, list):
        return [found for index, item in enumerate(value) for found in _secrets_under(item, (*path, index), kind)]
    if not isinstance(value, dict):
        return []
    kind = value["kind"] if isinstance(value.get("kind"), str) else kind
    found: list[ValuePath] = []
    for key, item in value.items():
        if kind.lower() == "secret" and key.lower() in ("data", "stringdata"):
            found += [(*path, key, name) for name in item] if isinstance(item, dict) else [(*path, key)]
        elif key == "objects" and isinstance(item, list):
            # A bundle within another resource, most of whose objects need no walk.
            found += [(*path, *inner) for inner in _secrets_in_list(key, value)]
        elif isinstance(item, dict | list):
            found += _secrets_under(item, (*path, key), "Secret" if (kind, key) == ("SecretList", "items") else "")
    if kind and (provider := installed().get(group_of(value), kind)):
        walked = (one for one in provider.parent.sensitive if getattr(one, "func", None) is not _secrets_in_list)
        found += [(*path, *inner) for inner in sensitive_paths(walked, value)]
    if (found or kind.lower() == "secret") and dig(value, "metadata", "annotations", LAST_APPLIED):
        found.append((*path, "metadata", "annotations", LAST_APPLIED))
    return found


def sensitive_paths(sensitive: Sensitive, document: Object) -> Iterator[ValuePath]:
    """Where a kind's `sensitive` points in one of its documents."""
    for entry in sensitive if isinstance(document.get("spec"), dict) else []:
        for path in [tuple(entry.split("."))] if isinstance(entry, str) else entry(document["spec"]):
            yield "spec", *path


def slots_at(document: Object, paths: Iterable[ValuePath]) -> Iterator[Slot]:
    """Of those paths that lead to a value."""
    for path in paths:
        with suppress(KeyError, IndexError, TypeError):
            holder: Any = document
            for part in path[:-1]:
                holder = holder[part]
            if isinstance(holder, dict) and path[-1] in holder:
                yield path, holder


def check_objects(objects: Sequence[Object], field: str, runs_hooks: bool = False) -> Iterator[FieldError]:
    """What can be known without a cluster. No message quotes a value. `runs_hooks` is for a kind with `hooks`."""
    for index, manifest in enumerate(objects):
        name = dig(manifest, "metadata", "name")
        subject = f" (in {str(manifest.get('kind'))[:63]} {name[:253]})" if isinstance(name, str) else ""
        problems = [*_identity_problems(manifest, runs_hooks), *_data_problems(manifest)]
        for key, problem in order_problems(manifest) if runs_hooks else ():
            problems.append((("metadata", "annotations", key), problem))
        for path, problem in problems:
            yield FieldError(field_path([*field.split("."), index, *path]), problem + subject)


def _identity_problems(manifest: Object, runs_hooks: bool) -> Iterator[tuple[ValuePath, str]]:
    for key, pattern, example in (("apiVersion", _API_VERSION, "apps/v1"), ("kind", _KIND, "Deployment")):
        value = manifest.get(key)
        if not (isinstance(value, str) and pattern.fullmatch(value)):
            yield (
                (key,),
                _unseen_character(value) or f"{'is required' if value is None else 'is not valid'}, as in {example}",
            )
        elif (
            key == "kind"
            and value[0].islower()
            and group_of(manifest) in ("", "apps", "autoscaling", "batch", "policy")
        ):
            yield (key,), "starts with a capital in Kubernetes' own groups, as in Deployment"
    if is_list(manifest):
        yield ("kind",), "a List cannot be an object; give its items"
    elif isinstance(manifest.get("items"), list):
        yield ("items",), "makes the API server take the object for a List: it stores it, and can never return it"
    name, namespace = name_of(manifest, runs_hooks), dig(manifest, "metadata", "namespace")
    if name in (None, ""):
        why = (
            ": generateName would make another object in each pass"
            if dig(manifest, "metadata", "generateName")
            else ", as in web"
        )
        yield ("metadata", "name"), f"is required{why}"
    for key, value in (("name", name), ("namespace", namespace)):
        if value not in (None, "") and (problem := _name_problem(value)):
            yield ("metadata", key), problem
    for section in ("labels", "annotations"):
        yield from _text_problems(dig(manifest, "metadata", section), "metadata", section)


def _name_problem(name: Any) -> str | None:
    """By the rule for all kinds. Most have a narrower one, which the cluster knows."""
    if not isinstance(name, str):
        return "must be text; put it in quotes"
    if len(name) > LONGEST_NAME:
        return f"is longer than the limit of {LONGEST_NAME} characters"
    if name in (".", "..") or {"/", "%"} & set(name):
        return "cannot hold / or %, nor be . or .."
    return _unseen_character(name)


def _unseen_character(value: Any) -> str | None:
    for character in value[:LONGEST_NAME] if isinstance(value, str) else "":
        if not character.isprintable():
            return f"holds the character {unicodedata.name(character, 'code').lower()} (U+{ord(character):04X})"
    return None


def _text_problems(values: Any, *path: str) -> Iterator[tuple[ValuePath, str]]:
    if not isinstance(values, dict | None):
        yield path, "must be an object"
        return
    for key, value in (values or {}).items():
        if not isinstance(value, str | None):
            yield (*path, key), "must be text; put it in quotes"


def _data_problems(manifest: Object) -> Iterator[tuple[ValuePath, str]]:
    if manifest.get("kind") == "Secret" and not may_be_custom(manifest):
        # A value under a misspelt stringData may be stored unsealed.
        yield from (((key,), "unknown field") for key in manifest.keys() - SECRET_FIELDS)
        size = yield from _measure(manifest, plain="stringData", encoded="data")
    elif (manifest.get("apiVersion"), manifest.get("kind")) == ("v1", "ConfigMap"):
        size = yield from _measure(manifest, plain="data", encoded="binaryData")
    else:
        if (size := len(canonical(manifest | {"status": None}))) > MAX_OBJECT_BYTES:
            yield (), f"is {size // 1024} KiB, and a cluster stores at most {MAX_OBJECT_BYTES // 1024} KiB"
        return
    if size > MAX_DATA_BYTES:
        yield ("data",), f"is {size // 1024} KiB, and Kubernetes allows at most 1 MiB"


def _measure(manifest: Object, plain: str, encoded: str) -> Generator[tuple[ValuePath, str], None, int]:
    # A Secret's stringData overrides its data.
    sizes = {}
    for section in (encoded, plain):
        values = manifest.get(section)
        yield from _text_problems(values, section)
        for key, value in values.items() if isinstance(values, dict) else []:
            text = value if isinstance(value, str) else ""
            try:
                sizes[key] = len(text.encode() if section == plain else _decode(text))
            except ValueError:
                yield (section, key), f"must be base64; plain text goes under {plain}"
    return sum(sizes.values())


def _decode(text: str) -> bytes:
    return base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
