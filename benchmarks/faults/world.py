"""What is in the cluster beforehand, the random changes that people make, and the ledger of those acknowledged."""

import itertools
import random
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import requests

from benchmarks.lab import Lab
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.reading import read_documents
from controlplane.documents.values import Object

MARKER = "secret-of-the-fault-run"
SPACE, TENANTS, SOURCE = "faults", ["tenant-1", "tenant-2"], "knative-eventing"
ROTATIONS = 25
SECRET, CONFIG_MAP, DEPLOYMENT = (
    ObjectType("v1", "Secret"),
    ObjectType("v1", "ConfigMap"),
    ObjectType("apps/v1", "Deployment"),
)
_EXAMPLES = Path(__file__).parents[2] / "examples"
_JSON = "application/json"
_OURS = "controlplane.internal/v1"
# The API version, whether it has a namespace, and how many names there are to choose from.
KINDS = {
    "Bundle": (_OURS, True, 6),
    "ClusterBundle": (_OURS, False, 2),
    "Broker": ("knative.stream-stack.tanx/v1", True, 2),
    "FirewallDeployment": ("firewall.metal-stack.io/v2", True, 2),
    "NamespaceInjection": (_OURS, False, 1),
    "ConfigMapPropagation": ("configs.internal.knative.dev/v1alpha1", True, 2),
    "RestartTrigger": (_OURS, True, 1),
}


def path_of(kind: str, name: str) -> str:
    api_version, is_namespaced, _ = KINDS[kind]
    return (
        f"/clusters/sandbox/apis/{api_version}{f'/namespaces/{SPACE}' if is_namespaced else ''}/{kind.lower()}s/{name}"
    )


def manifest(object_type: ObjectType, name: str, labels: Object | None = None, **fields: object) -> Object:
    metadata = {"name": name} | ({"labels": labels} if labels else {})
    return {"apiVersion": object_type.api_version, "kind": object_type.kind, "metadata": metadata, **fields}


def deployment(name: str, image: str, labels: Object | None = None, **container: object) -> Object:
    pod = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": image, **container}]},
    }
    return manifest(
        DEPLOYMENT, name, labels, spec={"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": pod}
    )


def _example(name: str) -> Object:
    return read_documents((_EXAMPLES / f"{name}.yaml").read_bytes())[0].content


@dataclass
class World:
    lab: Lab
    chance: random.Random
    # Each answer that said a write was done.
    acknowledged: list[Object] = field(default_factory=list)
    strangers: list[Object] = field(default_factory=list)
    # By workload: whether its Secret's one change is known to have arrived.
    rotated: dict[str, bool] = field(default_factory=dict)
    _versions: "itertools.count[int]" = field(default_factory=itertools.count)

    def prepare(self) -> None:
        for name in (SPACE, SOURCE, *TENANTS):
            self.lab.create_namespace(name, {"tenant": "true"} if name in TENANTS else None)
        self.lab.cluster.apply(_example("sandbox-definitions")["spec"]["objects"][0])
        # Some bundles want the first, and the injection wants the second.
        self.strangers = [
            self._create(manifest(CONFIG_MAP, "strangers", data={"a": "theirs"})),
            self._create(manifest(CONFIG_MAP, "injected", data={"a": "theirs"}), TENANTS[1]),
        ]
        self._create(
            manifest(CONFIG_MAP, "shared", {"knative.dev/config-propagation": "original"}, data={"a": "0"}), SOURCE
        )
        for name in (f"rolled-{number}" for number in range(ROTATIONS)):
            self._create(manifest(SECRET, name, stringData={"key": MARKER}))
            self._create(deployment(name, "app:1", {"rolled": "true"}, envFrom=[{"secretRef": {"name": name}}]))
        self.save("RestartTrigger", "steady", {"targetSelector": {"matchLabels": {"rolled": "true"}}})

    def _create(self, wanted: Object, namespace: str = SPACE) -> Object:
        path = self.lab.cluster.discovery.route(ObjectRef.of(wanted).type).path(namespace)
        return self.lab.cluster.transport.request("POST", path, body=wanted)

    def request(self, method: str, path: str, body: Object | None = None, content_type: str = _JSON) -> Object | None:
        """The answer, if it says that this was done."""
        headers = {"Authorization": self.lab.session.headers["Authorization"], "Content-Type": content_type}
        with suppress(requests.RequestException):
            if (response := requests.request(method, self.lab.url + path, json=body, headers=headers, timeout=15)).ok:
                return dict(response.json())
        return None

    def _send(self, method: str, path: str, body: Object, content_type: str = _JSON) -> None:
        if answer := self.request(method, path, body, content_type):
            self.acknowledged.append(answer)

    def save(self, kind: str, name: str, spec: Object) -> None:
        document = {"apiVersion": KINDS[kind][0], "kind": kind, "metadata": {"name": name}, "spec": spec}
        self._send("PATCH", path_of(kind, name), document, "application/apply-patch+yaml")

    def change_something(self) -> None:
        kind = self.chance.choices(list(KINDS), [names + 1 for _, _, names in KINDS.values()])[0]
        name, draw = f"{kind.lower()[:8]}-{self.chance.randrange(KINDS[kind][2])}", self.chance.random()
        if draw < 0.6:
            self.save(kind, name, self._spec(kind, name, str(next(self._versions))))
        elif draw < 0.75:
            self._send("POST", f"{path_of(kind, name)}/rollback", {"revision": self.chance.randint(1, 2)})
        elif draw < 0.9:
            self._send("DELETE", path_of(kind, name), {})
        else:
            with suppress(ClusterError):
                self._change_a_source()

    def _change_a_source(self) -> None:
        if self.chance.random() < 0.5 and len(self.rotated) < ROTATIONS:
            self.rotated[name := f"rolled-{len(self.rotated)}"] = False
            self.lab.cluster.patch(ObjectRef(SECRET, SPACE, name), {"stringData": {"key": f"{MARKER}-rotated"}})
            self.rotated[name] = True
        else:
            self.lab.cluster.patch(ObjectRef(CONFIG_MAP, SOURCE, "shared"), {"data": {"a": str(next(self._versions))}})

    def _spec(self, kind: str, name: str, version: str) -> Object:
        if kind.endswith("Bundle"):
            possible = [
                manifest(SECRET, name, {"version": version}, stringData={"key": f"{MARKER}-{version}"}),
                deployment(name, f"app:{version}"),
                manifest(ObjectType("v1", "Service"), name, spec={"ports": [{"port": 1 + int(version)}]}),
            ]
            objects = [
                manifest(CONFIG_MAP, name, data={"a": version}),
                *self.chance.sample(possible, self.chance.randint(0, 3)),
            ]
            objects += [manifest(CONFIG_MAP, "strangers", data={"a": version})] if self.chance.random() < 0.1 else []
            return {"objects": objects} | ({"namespace": SPACE} if kind == "ClusterBundle" else {})
        firewall = _example("firewall")["spec"]
        firewall["template"]["spec"]["image"] = f"image-{version}"
        specs: dict[str, Object] = {
            "Broker": {"dispatcher": {"image": f"app:{version}", "replicas": 1}},
            "FirewallDeployment": firewall | {"strategy": "Recreate" if name.endswith("0") else "RollingUpdate"},
            "NamespaceInjection": {
                "namespaceSelector": {"matchLabels": {"tenant": "true"}},
                "onDeselect": "Delete",
                "objects": [manifest(CONFIG_MAP, "injected", data={"a": version})],
            },
            "ConfigMapPropagation": {"originalNamespace": SOURCE},
            "RestartTrigger": {"targets": [{"kind": "Deployment", "name": "bundle-0"}], "minInterval": f"{version}ms"},
        }
        return specs[kind]
