"""Many documents in one transaction: all are saved, or none is and every bad field is named."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from controlplane.clusters.models import Cluster
from controlplane.documents.reading import Document
from controlplane.engine.inventory import transfers
from controlplane.engine.sources.refs import all_at_ref, at_ref
from controlplane.kinds.registry import installed
from controlplane.kinds.signals import FieldError
from controlplane.store.errors import BadRequest, Invalid
from controlplane.store.raw_manifests import set_objects
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved


@dataclass(frozen=True)
class Submission:
    cluster: Cluster
    documents: Sequence[Document]
    namespace: str = ""
    # Of the resource whose raw manifests the documents are, or whose source is to get the ref.
    kind: str = ""
    name: str = ""
    ref: str = ""
    # Then resources of no cluster may be among the documents, and whatever it names is checked afresh.
    is_from_client: bool = False

    def save(self, batch: Changes) -> list[Saved]:
        if self.kind or self.name:
            return [self._save_named(batch, self._target())]
        documents = all_at_ref(self.documents, self.ref) if self.ref else self.documents
        return apply_all(batch, self.cluster, documents, self.namespace or "default", self.is_from_client)

    def _target(self) -> Target:
        if not (self.name and (provider := installed().by_name(self.kind))):
            raise BadRequest("kind and name go together, and kind must be one of ours, such as Bundle.")
        kind = provider.parent
        namespace = (self.namespace or "default") if kind.namespaced else ""
        return _in_its_place(Target(self.cluster, kind.group, kind.name, namespace, self.name))

    def _save_named(self, batch: Changes, target: Target) -> Saved:
        if self.ref and self.documents:
            raise BadRequest(f"Raw manifests have no ref. For {target}, give either of the two.")
        if self.ref:
            return batch.patch(target, at_ref(batch.lock(target), self.ref))
        if not self.documents:
            raise BadRequest("The input holds no objects. Did the command that made it fail?")
        return set_objects(batch, target, self.documents, self.namespace)


def _in_its_place(target: Target) -> Target:
    return replace(target, cluster=Cluster.fleet()) if target.provider.parent.clusterless else target


def apply_all(
    batch: Changes, cluster: Cluster, documents: Sequence[Document], namespace: str, takes_fleets: bool = False
) -> list[Saved]:
    if not documents:
        raise BadRequest("The body holds no documents.")
    problems: dict[int, Sequence[FieldError]] = {}
    targets: dict[int, Target] = {}
    first_seen: dict[tuple[str, ...], int] = {}
    for index, document in enumerate(documents):
        try:
            target = Target.named_by(document.content, cluster, namespace)
        except Invalid as invalid:
            problems[index] = invalid.causes
            continue
        if target.name and (first := first_seen.setdefault(target.key, index)) != index:
            twice = f"{target} is already in {documents[first].place}"
            problems[index] = [FieldError("metadata.name", twice, "FieldValueDuplicate")]
        else:
            targets[index] = _in_its_place(target) if takes_fleets else target

    if not targets and all((c[0].field, c[0].reason) == ("kind", "FieldValueNotSupported") for c in problems.values()):
        first_cause = problems[0][0]
        advice = "Kubernetes objects go into a bundle, as with --bundle NAME or PUT …/bundles/NAME/objects"
        problems = {0: [replace(first_cause, message=f"{first_cause.message}. {advice}")]}

    saved: dict[int, Saved] = {}
    # In key order, so that two requests with the same resources cannot deadlock.
    for index in sorted(targets, key=lambda index: targets[index].key):
        try:
            saved[index] = batch.apply(targets[index], documents[index].content)
        except Invalid as invalid:
            problems[index] = invalid.causes
    if problems:
        causes = [
            replace(cause, message=f"{cause.message} ({documents[index].place})")
            for index in sorted(problems)
            for cause in problems[index]
        ]
        raise Invalid("The input", causes)
    transfers.move_between(batch, [one.resource for one in saved.values()])
    return [saved[index] for index in sorted(saved)]
