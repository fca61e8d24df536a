"""Names for kinds and objects in a cluster."""

from dataclasses import dataclass
from typing import Self

from controlplane.documents.values import Object


@dataclass(frozen=True)
class ObjectType:
    api_version: str
    kind: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.api_version.rpartition("/")[0], self.kind

    def __str__(self) -> str:
        return f"{self.kind} ({self.api_version})"


@dataclass(frozen=True)
class ObjectRef:
    type: ObjectType
    namespace: str
    name: str
    # Empty for the cluster of the resource at hand.
    cluster: str = ""

    @classmethod
    def of(cls, manifest: Object, cluster: str = "") -> Self:
        metadata = manifest["metadata"]
        object_type = ObjectType(manifest["apiVersion"], manifest["kind"])
        return cls(object_type, metadata.get("namespace") or "", metadata["name"], cluster)

    @property
    def key(self) -> tuple[str, ...]:
        """One object has one key, whichever version it is read in."""
        return self.cluster, self.type.api_version.rpartition("/")[0], self.type.kind, self.namespace, self.name

    def __str__(self) -> str:
        where = f" in cluster {self.cluster}" if self.cluster else ""
        return f"{self.type.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}{where}"
