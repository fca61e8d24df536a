"""Live objects without their secret values, for a plan that must not learn any."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from controlplane.apply.labels import INSTALLATION_LABEL, OWNER_LABEL
from controlplane.documents import withholding
from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object, clone, dig
from controlplane.documents.withholding import PLACEHOLDER
from controlplane.kinds.embedded import secrets_within, slots_at
from controlplane.store import sealing
from controlplane.store.models import Resource

_IDENTITY = ("apiVersion", "kind", "metadata")


class Censor:
    """What it replaces depends on the object and on what is stored, and never on a plan's input."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource.pk
        self._redactors: dict[UUID, Redactor] = {}

    def censored(self, live: Object, secret_paths: Collection[str] = ()) -> Object:
        copy, redactors = clone(live), self._redactors_for(live)
        declared = (tuple(path.split(".")) for path in secret_paths)
        for path, holder in slots_at(copy, [*secrets_within(copy), *declared]):
            value = holder[str(path[-1])]
            holder[str(path[-1])] = dict.fromkeys(value, PLACEHOLDER) if isinstance(value, dict) else PLACEHOLDER
        if not redactors:
            return copy
        for section in ("labels", "annotations"):
            texts = copy["metadata"].get(section) or {}
            texts |= {k: _without(v, redactors) for k, v in texts.items() if k not in (INSTALLATION_LABEL, OWNER_LABEL)}
        return {key: value if key in _IDENTITY else _without(value, redactors) for key, value in copy.items()}

    def _redactors_for(self, live: Object) -> list[Redactor]:
        owners = {self._resource}
        with suppress(ValueError):
            owners.add(UUID(dig(live, "metadata", "labels", OWNER_LABEL) or ""))
        for uid in owners - self._redactors.keys():
            stored = Resource.objects.filter(pk=uid).first()
            with withholding.secrets(withheld=False):
                self._redactors[uid] = sealing.secrets_of(stored) if stored else Redactor()
        return [self._redactors[uid] for uid in owners if self._redactors[uid].knows_any]


def _without(value: Any, redactors: Sequence[Redactor]) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, redactors) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, redactors) for item in value]
    if isinstance(value, str):
        return PLACEHOLDER if any(one.hide_whole(value) != value for one in redactors) else value
    return PLACEHOLDER if type(value) in (int, float) and any(one.is_secret(value) for one in redactors) else value
