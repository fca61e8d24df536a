"""Flux's substitution. Flux replaces in an object's YAML and reads that again, so a result may change its type."""

import contextlib
import math
import re
from collections.abc import Mapping
from typing import Any

from controlplane.documents import limits, scalars
from controlplane.documents.errors import UnreadableError
from controlplane.documents.reading import Document, read_value
from controlplane.documents.values import UNSTORABLE, dig, field_path
from controlplane.sources.rendering.checkouts import failure, past_limit
from controlplane.sources.rendering.expansion import Expander, MalformedError, TooLargeError, UnsetError
from controlplane.sources.rendering.growth import Growth

_MARK = "kustomize.toolkit.fluxcd.io/substitute"
# Text that Flux writes in quotes or as a block, where it stays text.
_QUOTED = re.compile(r"""^[][{}#,&*!|>'"%@`\ ]|^[-?:]\ |^---|^\.\.\.|:\ |\ \#|[:\ ]\Z|[\x00-\x1f]""", re.VERBOSE)
_TO_KEEP = f"write $${{…}} for a plain ${{…}}, or mark the object {_MARK}: disabled"

Path = tuple[str | int, ...]


def substituted(documents: list[Document], variables: Mapping[str, str], secrets: set[str]) -> list[Document]:
    """What a secret turns into is added to `secrets`."""
    substitution = _Substitution(variables, secrets)
    return [
        one if _is_disabled(one) else Document(substitution.within(one, one.content), one.place) for one in documents
    ]


def _is_disabled(document: Document) -> bool:
    return any(dig(document.content, "metadata", key, _MARK) == "disabled" for key in ("labels", "annotations"))


class _Substitution:
    def __init__(self, variables: Mapping[str, str], secrets: set[str]) -> None:
        self._expander = Expander(variables)
        self._secrets = secrets
        self._growth = Growth("the substituted values")
        self._changeable = [secret for secret in secrets if "$" in secret]

    def within(self, document: Document, value: Any, path: Path = ()) -> Any:
        if isinstance(value, list):
            return [self.within(document, item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            mapping = {
                self._text(document, key, path) if "$" in key else key: self.within(document, item, (*path, key))
                for key, item in value.items()
            }
            if len(mapping) < len(value):
                raise failure(f"{_subject(document, path)}: two keys are the same after substitution")
            return mapping
        if not isinstance(value, str) or "$" not in value:
            return value
        text = self._text(document, value, path)
        if text == value or _QUOTED.search(value):
            return text
        self._growth.add(typed := _typed(text))
        return typed

    def _text(self, document: Document, text: str, path: Path) -> str:
        is_secret = any(secret in text for secret in self._changeable)
        try:
            result = self._expander.expanded(text)
        except UnsetError as error:
            # What looks like a name may be a piece of a password.
            variable = "a variable in an encrypted value" if is_secret else f"the variable {error.variable[:100]}"
            raise failure(f"{_subject(document, path)}: {variable} is not set; set it, or {_TO_KEEP}") from None
        except MalformedError:
            raise failure(f"{_subject(document, path)}: a ${{ starts no valid expression; {_TO_KEEP}") from None
        except TooLargeError:
            most = limits.MAX_BODY_BYTES // 2**20
            raise past_limit(f"{_subject(document, path)}: substitution passes the limit of {most} MiB") from None
        if UNSTORABLE.search(result):
            raise failure(f"{_subject(document, path)}: a variable holds a NUL character or is not UTF-8")
        if is_secret:
            self._secrets.add(result)
        return result


def _subject(document: Document, path: Path) -> str:
    name = dig(document.content, "metadata", "name") or dig(document.content, "metadata", "generateName")
    return f"{document.place}: {str(document.content.get('kind'))[:63]} {str(name)[:253]}, {field_path(path)[:200]}"


def _typed(text: str) -> Any:
    """Where Flux would fail, or drop the rest as a comment, the text stays whole."""
    text = text.strip(" \t\r")
    if text.startswith(("[", "{", '"', "'", "!!")):
        with contextlib.suppress(UnreadableError):
            return read_value(f"value: {text}")["value"]
    value = scalars.resolve(text)
    return text if isinstance(value, float) and not math.isfinite(value) else value
