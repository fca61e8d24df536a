"""The pass of a plan from which secrets are withheld, and what it can still say of the objects that hold some."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from controlplane.apply import diffs
from controlplane.apply.labels import OWNER_LABEL
from controlplane.diffing.plans import UNCHECKED
from controlplane.documents import withholding
from controlplane.documents.redaction import MASK
from controlplane.documents.values import Object, canonical, dig
from controlplane.documents.withholding import PLACEHOLDER, is_incomplete
from controlplane.engine.censoring import Censor
from controlplane.engine.reconcile.releases import record
from controlplane.engine.reconcile.subjects import Subject
from controlplane.engine.writers import DryRunWriter
from controlplane.store import sealing
from controlplane.store.installation import identity
from controlplane.store.models import Resource

HOLDS_SECRETS = "it holds secret values, which the role plan does not get"
NOT_OWNED = "the role plan is not shown an object that is yet to be adopted"


class WithholdingWriter(DryRunWriter):
    def __init__(self, resource: Resource) -> None:
        self._censor = Censor(resource)

    def sees(self, live: Object, secret_paths: Sequence[str]) -> Object:
        return self._censor.censored(live, secret_paths)

    def reason_not_to_try(self, manifest: Object, live: Object | None = None, is_adoption: bool = False) -> str:
        if is_adoption or (live and not dig(live, "metadata", "labels", OWNER_LABEL)):
            return NOT_OWNED
        return HOLDS_SECRETS if is_incomplete([manifest, live and diffs.content_of(live)]) else ""


class StoredObjects:
    """Those of a resource that takes manifests, sealed, as anyone who may view it can read them."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._before: dict[bytes, list[Object]] = defaultdict(list)
        stored = Resource.objects.filter(pk=subject.resource.pk) if subject.provider.parent.takes_manifests else []
        for manifest in (manifest for row in stored for manifest in row.spec.get("objects", [])):
            self._before[_key(manifest)].append(manifest)

    def blank_guesses(self) -> None:
        """Where a stored value is sealed, the input's goes. If it were right, digests would match and tell so."""
        for manifest in self._subject.parent.spec.objects if self._before else ():
            for before in filter(is_incomplete, self._before.get(_key(manifest), ())):
                _blank(manifest, before)

    def completed(self, entry: Object) -> Object:
        """An object that was not compared is a change only if the manifests show one."""
        after = {_place(one): one for one in self._subject.resource.spec.get("objects", [])} if self._before else {}
        for change in entry["changes"]:
            if change["action"] == "change" and change.get(UNCHECKED) == HOLDS_SECRETS:
                key = _key(change | {"metadata": change})
                new = after.get((key, change["namespace"])) or after.get((key, ""))
                old = next((one for one in self._before.get(key, ()) if new and _place(one) == _place(new)), None)
                if diff := self._diff(old, new) if old and new else []:
                    change["diff"] = diff
                else:
                    change |= {"action": UNCHECKED, "message": f"{change['kind']} {change['name']} may change"}
        return entry

    def _diff(self, old: Object, new: Object) -> list[Object]:
        found = diffs.between(_masked(old), _masked(new), [], self._subject.secrets.redactor, identity().digest)
        return [one for one in found if None in (one["from"], one["to"]) or MASK not in (one["from"], one["to"])]


def forget_earlier_digests(subject: Subject) -> None:
    """Until it is Ready, what was applied may quote a secret that the stored objects do not, and match a guess."""
    stored = Resource.objects.filter(pk=subject.resource.pk).first()
    if stored is None or stored.is_ready:
        return
    with withholding.secrets(withheld=False):
        if not sealing.secrets_of(stored).knows_any:
            return
    for item in subject.inventory.items():
        item.applied_manifest = item.applied_manifest and PLACEHOLDER
    if release := subject.resource.memory.get(record.KEY):
        release["digest"] = PLACEHOLDER


def _key(manifest: Object) -> bytes:
    return canonical([manifest.get("kind"), dig(manifest, "metadata", "name")])


def _place(manifest: Object) -> tuple[bytes, str]:
    return _key(manifest), dig(manifest, "metadata", "namespace") or ""


def _blank(new: Any, old: Any) -> None:
    if isinstance(new, dict) and isinstance(old, dict):
        keys: Any = new.keys() & old.keys()
    else:
        is_aligned = isinstance(new, list) and isinstance(old, list) and len(new) == len(old)
        keys = range(len(new) if is_aligned else 0)
    for key in keys:
        if not isinstance(old[key], str):
            _blank(new[key], old[key])
        elif is_incomplete(old[key]) and not is_incomplete(new[key]):
            new[key] = PLACEHOLDER


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return MASK if is_incomplete(value) else value
