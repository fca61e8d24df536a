"""Fleets and bundles from Git, and the random things that people do with them. Each edit has a new version."""

import itertools
import random
from dataclasses import dataclass, field

from benchmarks.faults.world import CONFIG_MAP, World, manifest
from benchmarks.git_server import GitServer
from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_yaml

SPACE = "rollouts"
JOB = ObjectType("batch/v1", "Job")
CANARY, PROD = "sandbox-2", "sandbox"
# No cluster takes a ConfigMap with this key.
BROKEN = "not a key"
_OURS = "controlplane.internal/v1"
_FLEETS = f"/fleet/apis/{_OURS}/fleets"
_PATHS = {
    "inline": f"{_FLEETS}/inline",
    "pinned": f"{_FLEETS}/pinned",
    "alone": f"/clusters/{PROD}/apis/{_OURS}/namespaces/{SPACE}/bundles/alone",
}
_WAVES = [
    {"name": "canary", "clusterSelector": {"matchLabels": {"env": "staging"}}, "soak": "1s"},
    {"name": "prod", "approval": "Required"},
]


def _files(commit: int) -> dict[str, str]:
    settings = manifest(CONFIG_MAP, "${name}", data={"version": "v${version}", "commit": str(commit)})
    pod = {"restartPolicy": "Never", "containers": [{"name": "hook", "image": "app:1"}]}
    hook = manifest(JOB, "${name}-hook", {"release": f"v${{version}}-{commit}"}, spec={"template": {"spec": pod}})
    hook["metadata"]["annotations"] = {"argocd.argoproj.io/hook": "PreSync"}
    return {"settings.yaml": to_yaml(settings), "hook.yaml": to_yaml(hook)}


@dataclass
class Rollouts:
    world: World
    git: GitServer
    chance: random.Random
    commits: int = 0
    # Each answer that said an edit was saved, and each decision that was taken.
    acknowledged: list[Object] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)
    broken: set[str] = field(default_factory=set)
    _versions: "itertools.count[int]" = field(default_factory=itertools.count)

    def prepare(self) -> None:
        lab = self.world.lab
        for sandbox in lab.stack.sandboxes:
            lab.create_namespace(SPACE, sandbox=sandbox)
        spec = {"url": self.git.origin, "username": self.git.username, "password": self.git.password}
        lab.call("POST", "/repositories", {"metadata": {"name": "faults"}, "spec": spec})
        self._commit()
        for name in _PATHS:
            self._save(name)

    def change_something(self) -> None:
        name, draw = self.chance.choice(list(_PATHS)), self.chance.random()
        if draw < 0.25:
            self._save(name, is_broken=name == "inline" and self.chance.random() < 0.3)
        elif draw < 0.35:
            self._commit()
        elif draw < 0.39:
            self._decide("DELETE", name, "")
        elif draw < 0.47:
            self._decide("POST", self.chance.choice(["inline", "pinned"]), "/undo")
        else:
            self.attend()

    def attend(self) -> None:
        """Gives each Fleet what it asks for. Only broken content gets an edit, which could hide one that was lost."""
        for fleet in dig(self.world.request("GET", _FLEETS), "items") or []:
            name, newest, status = fleet["metadata"]["name"], fleet["metadata"]["generation"], fleet["status"]
            reason, waves = status["conditions"][0]["reason"], status.get("waves", [])
            for wave in (wave for wave in waves if wave["phase"] == "AwaitingApproval"):
                self._decide("POST", name, "/approve", wave=wave["name"], generation=wave["generation"])
            if reason == "PruneNeedsConfirmation":
                self._decide("POST", name, "/confirm")
            elif any(wave["phase"] in ("Halted", "Undone") and wave["generation"] == newest for wave in waves):
                if fleet["spec"]["template"]["metadata"]["labels"]["version"] in self.broken:
                    self._save(name)
                else:
                    self._decide("POST", name, "/retry")

    def _decide(self, method: str, name: str, action: str, **body: object) -> None:
        if self.world.request(method, _PATHS[name] + action, body):
            self.decisions.append(action.lstrip("/") or "delete")

    def _commit(self) -> None:
        self.git.commit(_files(self.commits + 1))
        self.commits += 1

    def _save(self, name: str, is_broken: bool = False) -> None:
        version = str(next(self._versions))
        self.broken.update([version] * is_broken)
        data = {"version": f"v{version}"} | ({BROKEN: ""} if is_broken else {})
        variables = {"name": name, "version": version}
        source = {"git": {"url": self.git.url, "ref": "main"}, "substitute": variables, "interval": "3s"}
        spec = {"objects": [manifest(CONFIG_MAP, name, data=data)]} if name == "inline" else {"source": source}
        metadata = {"name": name, "namespace": SPACE, "labels": {"version": version}}
        document: Object = {"apiVersion": _OURS, "kind": "Bundle", "metadata": metadata, "spec": spec}
        if name != "alone":
            rules = {"waves": _WAVES, "onFailure": self.chance.choice(["Halt", "Undo"]), "onDeselect": "Delete"}
            fleet = rules | {"clusterSelector": {}, "template": document}
            document = manifest(ObjectType(_OURS, "Fleet"), name, {"version": version}, spec=fleet)
        if answer := self.world.request("PATCH", _PATHS[name], document, "application/apply-patch+yaml"):
            self.acknowledged.append(answer)
