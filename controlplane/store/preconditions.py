from dataclasses import dataclass
from typing import Self

from controlplane.documents.values import dig
from controlplane.store.errors import Conflict
from controlplane.store.models import Resource
from controlplane.store.targets import Target


@dataclass(frozen=True)
class Preconditions:
    """What the writer believes to be stored. A form uses `revision`, which status writes leave alone."""

    uid: str | None = None
    resource_version: str | None = None
    revision: int | None = None

    @classmethod
    def stated_in(cls, metadata: object) -> Self:
        uid, version = dig(metadata, "uid"), dig(metadata, "resourceVersion")
        return cls(str(uid) if uid else None, str(version) if version else None)

    def check(self, resource: Resource) -> None:
        if self.uid not in (None, str(resource.uid)):
            problem = "has another uid: it was deleted and created again"
        elif self.resource_version not in (None, str(resource.resource_version)):
            problem = f"has changed since resourceVersion {self.resource_version}"
        elif self.revision not in (None, resource.revision):
            problem = f"has changed since revision {self.revision}"
        else:
            return
        raise Conflict(
            f"{resource} {problem}; read it again and apply your change to that", Target.of(resource).details
        )


UNCONDITIONAL = Preconditions()
