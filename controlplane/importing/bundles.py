"""The bundle that takes an object's place: its kind, its name and its document."""

import re
from dataclasses import dataclass, field

from controlplane.documents.names import as_object_name
from controlplane.documents.values import Object
from controlplane.importing.fields import Finding, filled
from controlplane.importing.originals import Key
from controlplane.kinds.registry import installed
from controlplane.store import annotations
from controlplane.store.admission import Envelope
from controlplane.store.validation import parse

ARGO_NAMESPACE = "argocd"
_LONG = re.compile(r".*\.(application|kustomization|helmrelease|source-\d+)")


def name_for(key: Key, part: str = "") -> str:
    """It depends on the object alone, so that two objects never get one name, not even in separate imports.

    A namespace holds no dot, and a name that ends like a long one is never kept.
    """
    if key.kind == "Application" and key.namespace in ("", ARGO_NAMESPACE) and not (part or _LONG.fullmatch(key.name)):
        return key.name
    namespace = key.namespace or (ARGO_NAMESPACE if key.kind == "Application" else "default")
    return as_object_name(f"{key.name}.{namespace}.{part or key.kind.lower()}")


@dataclass
class Draft:
    origin: Key
    name: str
    namespace: str
    spec: Object
    # The old tool kept it from cluster-wide rights, and the move must not hand those to its repository's authors.
    is_confined: bool = False
    is_for_another_cluster: bool = False
    needs: list[Key] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return "Bundle" if self.is_confined else "ClusterBundle"

    def __str__(self) -> str:
        return str(Key(self.kind, self.namespace if self.is_confined else "", self.name))

    def reference(self) -> Object:
        return filled(kind=self.kind, namespace=self.is_confined and self.namespace, name=self.name)

    def document(self) -> Object:
        reason = f"Imported from {self.origin}{', which deploys to another cluster' * self.is_for_another_cluster}"
        metadata = filled(
            name=self.name,
            namespace=self.is_confined and self.namespace,
            labels=self.labels,
            annotations={annotations.PAUSED: reason, annotations.ADOPT: "true"},
        )
        spec = filled(namespace=not self.is_confined and self.namespace) | self.spec
        return {"apiVersion": "controlplane.internal/v1", "kind": self.kind, "metadata": metadata, "spec": spec}

    def faults(self) -> list[Finding]:
        """What a save would refuse."""
        document, provider = self.document(), installed().by_name(self.kind)
        assert provider
        causes = parse(Envelope, document)[1] + parse(provider.parent.spec, document["spec"], "spec")[1]
        return [Finding(f"the bundle's {cause.field}", cause.message, is_fatal=True) for cause in causes]
