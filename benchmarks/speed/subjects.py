"""One application as each kind of resource that people deploy: a pushed bundle, a bundle from Git, and a Fleet."""

import itertools
from typing import Any

from benchmarks.git_server import GitRepository
from benchmarks.lab import Lab, wait_for
from benchmarks.speed.growth import config_map
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_yaml

API_VERSION = "controlplane.internal/v1"
GATED_WAVE = "last"
# Each life takes over what the one before it has left, such as CRDs.
_ADOPTING = {"annotations": {"controlplane.internal/adopt": "true"}}


class Pushed:
    label, kind, place, context = "Pushed", "ClusterBundle", "/clusters/sandbox", "controlplane"

    def __init__(self, lab: Lab, name: str, objects: list[Object]) -> None:
        """The name is also the namespace of the objects that have none."""
        self.lab, self.name, self._objects, self._versions = lab, name, objects, itertools.count()
        self.plural = f"{self.kind.lower()}s"
        self.collection = f"{self.place}/apis/{API_VERSION}/{self.plural}"
        self.path = f"{self.collection}/{name}"

    def edited(self, is_gated: bool = False) -> str:
        """The resource as YAML, with one value that is new. `is_gated` asks for an approval, where it has waves."""
        spec = self._spec(config_map("edited", str(next(self._versions))), is_gated)
        metadata = {"name": self.name} | _ADOPTING
        return to_yaml({"apiVersion": API_VERSION, "kind": self.kind, "metadata": metadata, "spec": spec})

    def _spec(self, edited: Object, is_gated: bool) -> Object:
        return {"namespace": self.name, "objects": [edited, *self._objects]}

    def stored(self, column: str) -> Any:
        named = f"kind = '{self.kind}' AND name = '{self.name}'"
        [(value,)] = self.lab.rows(f"SELECT {column} FROM store_resource WHERE {named}")
        return value

    def first_revision(self) -> int:
        """The first that has objects."""
        return 1

    def approval(self) -> Object:
        return {"wave": GATED_WAVE, "generation": self.stored("generation")}

    def until_ready_or_gated(self) -> bool:
        """Whether it waits for an approval."""

        def reason() -> str:
            ready, generation, state = self.stored("jsonb_build_array(status -> 'conditions' -> 0, generation, state)")
            if dig(ready, "observedGeneration") != generation:
                return ""
            assert state != "Stalled" or dig(ready, "reason") == "SlowPass", ready
            return "Ready" if dig(ready, "status") == "True" else str(dig(ready, "reason"))

        wait_for(lambda: reason() in ("Ready", "AwaitingApproval"), 120, every=0.02)
        return reason() != "Ready"

    def until_ready(self) -> None:
        if self.until_ready_or_gated():
            self.lab.call("POST", f"{self.path}/approve", self.approval())
            wait_for(lambda: self.stored("state") == "Ready", 120, every=0.02)

    def until_gone(self) -> None:
        wait_for(lambda: not self.lab.rows(f"SELECT 1 FROM store_resource WHERE name = '{self.name}'"), 120)


class Sourced(Pushed):
    """Each edit names a new commit."""

    label = "From Git"

    def __init__(self, lab: Lab, name: str, objects: list[Object], repository: GitRepository) -> None:
        super().__init__(lab, name, objects)
        self._repository = repository
        repository.commit({"objects.yaml": "---\n".join(map(to_yaml, objects))})

    def first_revision(self) -> int:
        return 2

    def _spec(self, edited: Object, is_gated: bool) -> Object:
        branch = f"edit-{edited['data']['key']}"
        self._repository.commit({"edited.yaml": to_yaml(edited)}, branch=branch)
        source = {"git": {"url": self._repository.url, "ref": branch}, "interval": "24h"}
        return {"namespace": self.name, "source": source}


class Fleet(Pushed):
    """The pushed bundle in every cluster, with the first cluster as a canary."""

    label, kind, place, context = "Fleet", "Fleet", "/fleet", "controlplane-fleet"

    def __init__(self, lab: Lab, name: str, objects: list[Object]) -> None:
        super().__init__(lab, name, objects)
        lab.call("PATCH", Pushed.place, {"metadata": {"labels": {"wave": "canary"}}})

    def _spec(self, edited: Object, is_gated: bool) -> Object:
        spec = super()._spec(edited, is_gated)
        template = {"apiVersion": API_VERSION, "kind": Pushed.kind, "metadata": _ADOPTING, "spec": spec}
        canary = {"name": "canary", "clusterSelector": {"matchLabels": {"wave": "canary"}}}
        last = {"name": GATED_WAVE} | ({"approval": "Required"} if is_gated else {})
        return {"clusterSelector": {}, "template": template, "waves": [canary, last], "onDeselect": "Delete"}

    def until_gone(self) -> None:
        """All its members go at once, which takes a confirmation."""
        self.lab.call("POST", f"{self.path}/confirm", {"generation": self.stored("generation")})
        super().until_gone()
