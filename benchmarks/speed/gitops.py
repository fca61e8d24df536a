"""An application's files in each form, ourselves as a follower of Git, and a watch on what arrives."""

import hmac
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import orjson
import requests

from benchmarks.git_server import Files, GitRepository, GitServer
from benchmarks.lab import Lab, wait_for
from benchmarks.speed.contenders import Observer, Ours
from benchmarks.speed.workload import children, place_of
from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, dig
from controlplane.documents.writing import to_yaml

SECRET = "what-the-git-server-signs-with"


def plain(number: int, version: int) -> Files:
    objects = children(*place_of(number), version)
    return {f"app-{number}/{one['kind']}.yaml": to_yaml(one) for one in objects}


def kustomization(number: int, version: int) -> Files:
    files = plain(number, 1)
    fields = {"resources": [Path(name).name for name in files], "images": [{"name": "app", "newTag": str(version)}]}
    return {**files, f"app-{number}/kustomization.yaml": to_yaml(fields)}


def chart(number: int, version: int) -> Files:
    template = "---\n".join(map(to_yaml, children(*place_of(number)))).replace("app:1", "app:{{ .Values.tag }}")
    return {
        f"app-{number}/Chart.yaml": to_yaml({"apiVersion": "v2", "name": "app", "version": "1.0.0"}),
        f"app-{number}/values.yaml": f"tag: {version}\n",
        f"app-{number}/templates/all.yaml": template,
    }


class FromGit(Ours):
    def __init__(self, lab: Lab, server: GitServer) -> None:
        super().__init__(lab)
        spec = {"url": server.origin, "webhookSecret": SECRET}
        lab.call("POST", "/repositories", {"metadata": {"name": "bench"}, "spec": spec})

    def subscribe(self, repository: GitRepository, numbers: Iterable[int], interval: str = "24h") -> None:
        """By default with an interval so long that every poll is one that we asked for."""

        def bundle(namespace: str, name: str) -> Object:
            kind = {"apiVersion": "controlplane.internal/v1", "kind": "Bundle"}
            source = {"git": {"url": repository.url, "ref": "main", "path": name}, "interval": interval}
            return kind | {"metadata": {"namespace": namespace, "name": name}, "spec": {"source": source}}

        items = [bundle(*place_of(number)) for number in numbers]
        self._lab.call("POST", "/clusters/sandbox/apply", {"kind": "List", "items": items})

    def announce(self, repository: GitRepository) -> None:
        body = orjson.dumps({"repository": {"clone_url": repository.url}})
        headers = {"X-Hub-Signature-256": f"sha256={hmac.digest(SECRET.encode(), body, 'sha256').hex()}"}
        requests.post(f"{self._lab.url}/repositories/bench/webhook", body, headers=headers).raise_for_status()

    def until_quiet(self) -> None:
        looking = "SELECT 1 FROM store_subscription WHERE lease IS NOT NULL OR due_at <= now() LIMIT 1"
        wait_for(lambda: not self._lab.rows(looking) and self.is_idle())


class Deployments(Observer):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab.cluster, ObjectType("apps/v1", "Deployment"))

    def seconds_until_shown(self, cause: Callable[[], object], numbers: range, version: int) -> float:
        def image(number: int) -> object:
            pod = dig(self.latest.get(place_of(number)), "spec", "template", "spec")
            return pod and pod["containers"][0]["image"]

        started = time.monotonic()
        cause()
        for number in numbers:
            self.until(lambda: image(number) == f"app:{version}")  # noqa: B023
        return time.monotonic() - started
