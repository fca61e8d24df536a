"""FirewallSets as they are in the cluster, and as we write them."""

import re
from dataclasses import dataclass

from reconcilers import ClusterError, Object, ObjectRef, ObjectType, Stall, Wait, dig
from reconcilers.firewall import userdata
from reconcilers.firewall.schema import GROUP, NO_CONTROLLER_CONNECTION, REVISION, Deployment

FIREWALL_SET = ObjectType(f"{GROUP}/v2", "FirewallSet")


def is_true(text: str | None) -> bool:
    return text in ("1", "t", "T", "true", "True", "TRUE")


@dataclass(frozen=True)
class FirewallSet:
    ref: ObjectRef
    live: Object

    @property
    def annotations(self) -> dict[str, str]:
        return dict(self.live["metadata"].get("annotations", {}))

    @property
    def revision(self) -> int:
        text = self.annotations.get(REVISION, "0")
        if not re.fullmatch(r"[0-9]{1,15}", text):
            raise Stall(f"{self.ref} has a {REVISION} that is not a whole number", "InvalidRevision")
        return int(text)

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


def owned_by(deployment: Deployment) -> list[FirewallSet]:
    return [FirewallSet(ref, live) for ref, live in deployment.read_owned(FIREWALL_SET)]


def new(deployment: Deployment, revision: int, replicas: int, distance: int) -> Object:
    """Its name follows from the revision, so that no retry can allocate machines twice."""
    name = f"{deployment.name}-{deployment.digest([deployment.uid, revision])[:5]}"
    annotations = {REVISION: str(revision)} | _passed_down(deployment.annotations)
    secret = deployment.spec.template.spec.userdata or userdata.generate(deployment)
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
    return {
        "apiVersion": FIREWALL_SET.api_version,
        "kind": FIREWALL_SET.kind,
        "metadata": {"name": name, "labels": deployment.labels, "annotations": annotations},
        "spec": counts | {"template": template},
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
