"""Gets one manifest onto one existing object of ours, by whatever means the server leaves."""

from collections.abc import Iterator, Sequence

from controlplane.apply import drift, managed_fields, managers, prediction, quirks, refills, sharing
from controlplane.apply.access import ClusterAccess, Digest
from controlplane.apply.changes import Applied, Note, Notice, Remark
from controlplane.apply.labels import REPLACE
from controlplane.apply.managed_fields import Keys
from controlplane.apply.manifests import Desired
from controlplane.clusters.errors import ApiError
from controlplane.documents.values import Object, dig
from controlplane.kinds.signals import Stall

# How often an object is read anew after `Outdated`.
ATTEMPTS = 4
KEEPS_CHANGING = "it keeps changing while we write to it"


class Outdated(Exception):
    """The object changed between our read and our write."""


class MustReplace(Exception):
    """Its text says why the object cannot be updated in place."""


def update(
    access: ClusterAccess, digest: Digest, desired: Desired, applied: Applied, live: Object, ignore: Sequence[str]
) -> tuple[Object, list[Remark]]:
    """The object as the server stored it. Raises MustReplace if only a new object can be as desired."""
    if quirks.binds_another_role(desired.ref, desired.manifest, live):
        raise MustReplace("its role cannot change")
    is_headless = refills.stops_being_headless(desired.ref, desired.manifest, live)
    if is_headless and not sharing.matcher(ignore)("spec.clusterIP"):
        raise _cannot_change(desired, ["spec.clusterIP"])
    try:
        attempt = _Update(access, digest, desired, applied, live, ignore)
        return attempt.run(), list(attempt.what_others_keep())
    except ApiError as error:
        if error.reason == "Conflict":
            raise Outdated from None
        if immutable := _immutable_fields(error):
            raise _cannot_change(desired, immutable) from None
        raise


def _cannot_change(desired: Desired, fields: Sequence[str]) -> Exception:
    why = f"{', '.join(dict.fromkeys(fields))} cannot change"
    if desired.may_replace or dig(desired.manifest, "metadata", "annotations", REPLACE) == "true":
        return MustReplace(why)
    advice = f'To delete the object and create it anew, annotate it {REPLACE}: "true".'
    return Stall(f"{desired.ref}: {why} (immutable). {advice}", "ImmutableField")


def _immutable_fields(error: ApiError) -> list[str]:
    """None beside any other complaint, which is then the one to show, and no reason to delete anything."""
    is_all = all(quirks.says_immutable(words) for _, words in error.causes)
    return [field for field, _ in error.causes] if is_all else []


class _Update:
    """One apply where that will do. Otherwise managers change first, once a dry run has shown that this helps."""

    def __init__(
        self,
        access: ClusterAccess,
        digest: Digest,
        desired: Desired,
        applied: Applied,
        live: Object,
        ignore: Sequence[str],
    ) -> None:
        self._access, self._desired, self._ref, self._live = access, desired, desired.ref, live
        adopted = live if applied.manifest else managers.for_adoption(live, desired.manifest)
        manifest = refills.for_update(self._ref, desired.manifest, live)
        earlier = sharing.earlier_entries(applied.entries, manifest, live, digest)
        self._manifest = sharing.manifest_beside_others(manifest, ignore, adopted, earlier, digest)
        self._dropped = managers.dropped(adopted, self._manifest, sharing.matcher(ignore))
        # The object with the managers that it is to have when we apply.
        self._staged = managers.with_copies_withdrawn(adopted, desired.manifest, self._dropped)
        self._empties = quirks.is_custom(self._ref.type) and prediction.empties(
            managed_fields.our_set(live), self._manifest
        )
        self._needs_rehearsal = self._empties or self._staged is not adopted

    def run(self) -> Object:
        is_plain = self._staged is self._live and not self._empties
        try:
            stored = self._apply(self._live, dry_run=not is_plain)
        except ApiError as error:
            is_plain, stored = False, self._rehearse_after(error)
        else:
            stored = self._rehearse_or_clear() if self._needs_rehearsal else stored
        return stored if is_plain else self._access.for_real(lambda: self._apply(self._prepare()), otherwise=stored)

    def _apply(self, live: Object, dry_run: bool = False) -> Object:
        metadata = self._manifest["metadata"]
        if self._desired.pins_version or "resourceVersion" in metadata or live is not self._live:
            metadata = metadata | {"resourceVersion": live["metadata"]["resourceVersion"]}
        writer = self._access.fenced(self._ref.cluster).variant(dry_run=dry_run)
        return writer.update(self._manifest | {"metadata": metadata}, live["metadata"]["uid"])

    def _rehearse(self, staged: Object) -> Object:
        patch = prediction.patch_for(self._live, staged, self._manifest)
        return self._access.client(self._ref.cluster).variant(dry_run=True).patch(self._ref, patch)

    def _rehearse_after(self, error: ApiError) -> Object:
        if "invalid group/version" in error.message:
            self._staged = managers.in_one_version(self._staged)
        elif error.code != 422:
            raise error
        elif not self._needs_rehearsal:
            return self._clear_the_way(error)
        return self._rehearse_or_clear()

    def _rehearse_or_clear(self) -> Object:
        try:
            return self._rehearse(self._staged)
        except ApiError as error:
            return self._clear_the_way(error)

    def _clear_the_way(self, error: ApiError) -> Object:
        """Take as few fields as the server needs gone. Raises the error if taking them is no cure."""
        is_curable = error.code == 422 and not _immutable_fields(error)
        suspects = managers.obstacles(self._live, self._desired.manifest, error.causes) if is_curable else []
        entries = managed_fields.entries(self._live)
        # Some of those that nobody owns are the server's own, and may not go.
        owned = [keys for keys in suspects if any(managed_fields.holds(entry, keys) for entry in entries)]
        for taken in filter(None, [owned, suspects] if owned != suspects else [owned]):
            if stored := self._rehearse_without(taken):
                break
        else:
            raise error
        for spared in list(taken):
            fewer = [keys for keys in taken if keys != spared]
            if fewer and (answer := self._rehearse_without(fewer)):
                taken, stored = fewer, answer
        self._staged = managers.with_fields_taken(self._staged, taken)
        return stored

    def _rehearse_without(self, fields: Sequence[Keys]) -> Object | None:
        try:
            return self._rehearse(managers.with_fields_taken(self._staged, fields))
        except ApiError as error:
            if error.code != 422:
                raise
            return None

    def _prepare(self) -> Object:
        """The object, made ready for the apply."""
        live = self._hand_over(self._live, self._staged)
        if self._empties:
            patch = prediction.patch_for(live, live, self._manifest)
            live = self._access.fenced(self._ref.cluster).patch(self._ref, patch)
            live = self._hand_over(live, managers.without_our_patch(live))
        return live

    def _hand_over(self, live: Object, staged: Object) -> Object:
        if staged is live:
            return live
        metadata = {key: staged["metadata"][key] for key in ("resourceVersion", "managedFields")}
        return self._access.fenced(self._ref.cluster).patch(self._ref, {"metadata": metadata})

    def what_others_keep(self) -> Iterator[Remark]:
        for entry in managed_fields.entries(self._staged):
            kept = [keys for keys in self._dropped if managed_fields.holds(entry, keys)]
            if kept and not (managed_fields.is_ours(entry) or entry.get("subresource")):
                fields = drift.named(kept, self._desired.sensitive)
                words = f"{self._ref} keeps {fields}, which left the manifest, because {entry['manager']} sets it too."
                yield from (Note(words), Notice("FieldKept", words))
