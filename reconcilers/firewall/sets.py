"""FirewallSets as they are in the cluster, and as we write them."""

import re
from dataclasses import dataclass

from reconcilers import ClusterError, Object, ObjectRef, ObjectType, Stall, UnknownKind, Wait, dig
from reconcilers.firewall import userdata
from reconcilers.firewall.schema import GROUP, NO_CONTROLLER_CONNECTION, REVISION, Deployment

FIREWALL_SET = ObjectType(f"{GROUP}/v2", "FirewallSet")


def is_true(text: str | None) -> bool:
    return text in ("1", "t", "T", "true", "True", "TRUE")


@dataclass(frozen=True)
class FirewallSet:
    ref: ObjectRef
    live: Object
    # The highest revision so far, if its name shows it to be that one. Its annotation may have been tampered with.
    known_revision: int = 0

    @property
    def annotations(self) -> dict[str, str]:
        return dict(self.live["metadata"].get("annotations", {}))

    @property
    def revision(self) -> int:
        text = self.annotations.get(REVISION, "0")
        if not re.fullmatch(r"[0-9]{1,15}", text):
            raise Stall(f"{self.ref} has a {REVISION} that is not a whole number", "InvalidRevision")
        return max(int(text), self.known_revision)

    @property
    def is_terminating(self) -> bool:
        return "deletionTimestamp" in self.live["metadata"]

    @property
    def machine(self) -> Object:
        return dig(self.live, "spec", "template", "spec") or {}

    def count(self, field: str) -> int:
        return int(dig(self.live, "status", field) or 0)

    def is_ready_with(self, replicas: int) -> bool:
        return bool(self.live["spec"]["replicas"] == replicas == self.count("readyReplicas"))


def _name(deployment: Deployment, revision: int) -> str:
    """It follows from the revision, so that no retry can allocate machines twice."""
    return f"{deployment.name}-{deployment.digest([deployment.uid, revision])[:5]}"


def owned_by(deployment: Deployment) -> list[FirewallSet]:
    highest = deployment.memory.get("highestRevision", 0)
    return [
        FirewallSet(ref, live, highest if ref.name == _name(deployment, highest) else 0)
        for ref, live in deployment.read_owned(FIREWALL_SET)
    ]


def strays(deployment: Deployment, owned: list[FirewallSet]) -> list[FirewallSet]:
    """Made for this deployment, yet not in its inventory, as after a restore from an older backup."""
    try:
        found = deployment.find(FIREWALL_SET, f"controlplane.internal/owner={deployment.uid}")
    except UnknownKind:
        return []
    names, labelled = {one.ref.name for one in owned}, (FirewallSet(ObjectRef.of(live), live) for live in found)
    return [
        one
        for one in labelled
        if one.ref.name not in names and not one.is_terminating and one.ref.name == _name(deployment, one.revision)
    ]


def as_it_stands(deployment: Deployment, one: FirewallSet) -> Object:
    annotations = {REVISION: str(one.revision)} | _passed_down(one.annotations)
    return _object(deployment, one.ref.name, annotations, one.live["spec"])


def new(deployment: Deployment, revision: int, replicas: int, distance: int) -> Object:
    name = _name(deployment, revision)
    annotations = {REVISION: str(revision)} | _passed_down(deployment.annotations)
    try:
        secret = deployment.spec.template.spec.userdata or userdata.generate(deployment)
    except Wait as wait:
        raise Wait(f"a FirewallSet of {replicas} machines is to be created, but {wait}") from None
    return _manifest(deployment, name, annotations, {"replicas": replicas, "distance": distance}, secret)


def synced(deployment: Deployment, current: FirewallSet, distance: int) -> Object:
    annotations = {REVISION: str(current.revision)} | _passed_down(current.annotations)
    try:
        secret = deployment.spec.template.spec.userdata or userdata.generate(deployment)
    except (Wait, Stall, ClusterError):
        # The access step has said what is wrong. Until that is mended, the machines keep what they have.
        secret = current.machine.get("userdata", "")
    counts = {"replicas": deployment.spec.replicas, "distance": distance}
    return _manifest(deployment, current.ref.name, annotations, counts, secret)


def _passed_down(annotations: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if key == NO_CONTROLLER_CONNECTION}


def _manifest(deployment: Deployment, name: str, annotations: dict[str, str], counts: Object, secret: str) -> Object:
    template = deployment.spec.template.to_document()
    template["spec"]["userdata"] = secret
    return _object(deployment, name, annotations, counts | {"template": template})


def _object(deployment: Deployment, name: str, annotations: dict[str, str], spec: Object) -> Object:
    return {
        "apiVersion": FIREWALL_SET.api_version,
        "kind": FIREWALL_SET.kind,
        "metadata": {"name": name, "labels": deployment.labels, "annotations": annotations},
        "spec": spec,
    }


def simulated_status(live: Object) -> Object:
    """Every replica is ready at once, unless the image's name ends in `broken`."""
    replicas, revision = live["spec"]["replicas"], dig(live, "metadata", "annotations", REVISION) or ""
    ready = 0 if str(dig(live, "spec", "template", "spec", "image")).endswith("broken") else replicas
    return {
        "targetReplicas": replicas,
        "readyReplicas": ready,
        "progressingReplicas": replicas - ready,
        "unhealthyReplicas": 0,
        "observedRevision": int(revision) if revision.isdecimal() else 0,
    }
