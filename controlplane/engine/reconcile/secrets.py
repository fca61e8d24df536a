"""What a pass knows to be secret. Values that a kind renders are stored for it and the watcher to recall."""

import base64
from typing import Any

from controlplane.apply.manifests import secret_paths
from controlplane.clusters.references import ObjectType
from controlplane.documents.redaction import SHORTEST_HIDDEN, Redactor, texts_in
from controlplane.documents.values import Object, dig
from controlplane.engine.models import InventoryItem
from controlplane.engine.writers import Writer
from controlplane.kinds.embedded import LAST_APPLIED, secrets_within, slots_at
from controlplane.kinds.registry import AnyProvider
from controlplane.store import rendered_secrets, sealing
from controlplane.store.models import Resource

# Of the values that a kind no longer renders. One that draws a new value in each pass would pile them up.
MOST_RETIRED = 100


class Secrets:
    """One pass's. It teaches the redactor, and asks the database only where there is cause."""

    def __init__(self, resource: Resource, provider: AnyProvider, writer: Writer) -> None:
        self._resource = resource
        self._provider = provider
        self.redactor = Redactor()
        self._writer = writer
        self._recalled: sealing.Recalled | None = None
        self._in_use: set[str] = set()

    def recall(self) -> sealing.Recalled:
        """Learn the values of earlier revisions and passes, which a child may still quote."""
        if self._recalled is None:
            self._recalled = sealing.recall(self._resource, self.redactor)
        return self._recalled

    def recall_if_news(self, item: InventoryItem, live: Object) -> None:
        """Before a child's status is stored. It may quote a value that this pass has not rendered."""
        status = live.get("status")
        if any(texts_in(status)) and status != dig(item.observed, "status"):
            self.recall()

    def learn(self, manifest: Object) -> list[str]:
        """Learn, and return, the secret values of an object that was read or rendered."""
        names = manifest.get("kind"), dig(manifest, "metadata", "namespace"), dig(manifest, "metadata", "name")
        self.redactor.spare([name for name in names if isinstance(name, str)])
        if not (found := _values_in(self._provider, manifest)):
            return []
        values = list(texts_in(found))
        self.redactor.learn(values)
        self._in_use.update(values)
        return values

    def record(self, manifest: Object) -> None:
        """For a rendered object, before it is written: the watcher may see a quote before the write returns."""
        values = {value for value in self.learn(manifest) if len(value) >= SHORTEST_HIDDEN}
        if values:
            self._writer.for_real(lambda lease: self._store(values), otherwise=None)

    def _store(self, values: set[str]) -> None:
        known = self.recall()
        new = [value for value in values if value not in known.sealed and value not in known.rendered]
        known.rendered.update(rendered_secrets.store(self._resource, new))

    def forget_retired(self) -> None:
        """Once every step has rendered."""
        if self._recalled:
            retired = sorted(
                reference
                for value, reference in self._recalled.rendered.items()
                # The cluster returns `stringData` as `data`.
                if self._in_use.isdisjoint([value, base64.b64encode(value.encode()).decode()])
            )
            self._writer.for_real(lambda lease: rendered_secrets.forget(retired[:-MOST_RETIRED]), otherwise=None)


def _values_in(provider: AnyProvider, manifest: Object) -> list[Any]:
    if manifest.get("type") == "kubernetes.io/service-account-token":
        # Beside it lie the namespace's name and the CA, which messages need.
        return [dig(manifest, "data", "token")]
    object_type = ObjectType(str(manifest.get("apiVersion")), str(manifest.get("kind")))
    declared = [dig(manifest, *path.split(".")) for path in secret_paths(provider, object_type)]
    slots = slots_at(manifest, secrets_within(manifest))
    return declared + [holder[str(path[-1])] for path, holder in slots if path[-1] != LAST_APPLIED]
