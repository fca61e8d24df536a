"""Each thing that people do to a bundle, timed once through each way in, for each file of manifests."""

import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import requests

from benchmarks.lab import Lab, wait_for
from benchmarks.speed.contenders import Ours
from benchmarks.speed.growth import config_map, noise
from benchmarks.speed.measures import Figures, timed
from controlplane.documents.reading import read_documents
from controlplane.documents.values import Object
from controlplane.documents.writing import to_yaml

_BUNDLES = "/clusters/sandbox/apis/controlplane.internal/v1/clusterbundles"
# By name. The clock runs only for the call, after the input has been prepared.
Features = Iterator[tuple[str, Callable[[], object]]]


class _Bundle:
    def __init__(self, lab: Lab, name: str, objects: list[Object]) -> None:
        self._lab, self._name, self._objects, self._versions = lab, name, objects, itertools.count()
        self._path = f"{_BUNDLES}/{name}"
        self._context = [f"--kubeconfig={lab.stack.home.path / 'kubeconfig'}", "--context=controlplane"]
        lab.create_namespace(name)

    def _edited(self) -> Path:
        """A file with the resource, in which one value is new."""
        objects = [config_map("edited", str(next(self._versions))), *self._objects]
        resource = {"apiVersion": "controlplane.internal/v1", "kind": "ClusterBundle", "metadata": {"name": self._name}}
        spec = {"namespace": self._name, "objects": objects}
        return self._lab.stack.home.write("bundle.yaml", to_yaml(resource | {"spec": spec}))

    def _request(self, method: str, path: str, data: object = None, expected: int = 0) -> requests.Response:
        response = self._lab.session.request(method, self._lab.url + path, data=data, allow_redirects=False)  # type: ignore[arg-type]
        assert response.status_code in ([expected] if expected else [200, 201]), (path, response.text[:2000])
        return response

    def _run(self, *command: str | Path, code: int = 0) -> None:
        done = subprocess.run([*command, *self._context], capture_output=True, text=True, check=False)
        assert done.returncode == code, (command, done.stdout[-2000:], done.stderr[-2000:])

    def rest(self) -> Features:
        get, post = partial(self._request, "GET"), partial(self._request, "POST")
        yield "create", partial(post, "/clusters/sandbox/apply", self._edited().read_bytes())
        edited = self._edited().read_bytes()
        yield "plan", partial(post, "/clusters/sandbox/plan", edited)
        for feature in ("edit", "apply unchanged"):
            yield feature, partial(post, "/clusters/sandbox/apply", edited)
        yield "list", partial(get, _BUNDLES)
        for feature, rest in {"read": "", "history": "/revisions", "children": "/children"}.items():
            yield feature, partial(get, self._path + rest)
        for action, body in {"rollback": '{"revision": 1}', "pause": "{}", "resume": "{}"}.items():
            yield action, partial(post, f"{self._path}/{action}", body)

    def client(self) -> Features:
        command, edited = (sys.executable, "-P", "-m", "controlplane"), self._edited()
        yield "plan", partial(self._run, *command, "plan", "-f", edited, code=2)
        for feature in ("edit, until Ready", "apply unchanged, until Ready"):
            yield feature, partial(self._run, *command, "deploy", "-f", edited)

    def dashboard(self) -> Features:
        [(uid, revision)] = self._lab.rows(f"SELECT uid, revision FROM store_resource WHERE name = '{self._name}'")
        page, get = f"/admin/resources/{uid}/", partial(self._request, "GET")
        yield "list", partial(get, "/admin/resources/")
        for feature, rest in {"read": "", "open the editor": "edit/", "history": "compare/"}.items():
            yield feature, partial(get, page + rest)
        form = {"mode": "yaml", "manifest": self._edited().read_text(), "revision": revision}
        form["csrfmiddlewaretoken"] = self._lab.session.cookies["controlplane_csrf"]
        yield "plan", partial(self._request, "POST", f"{page}edit/", form)
        yield "edit", partial(self._request, "POST", f"{page}edit/", form | {"save": "1"}, 302)

    def kubectl(self) -> Features:
        home = self._lab.stack.home.path
        kubectl = partial(self._run, home / "bin/kubectl", f"--cache-dir={home / 'kubectl'}")
        yield "list", partial(kubectl, "get", "clusterbundles")
        yield "read", partial(kubectl, "get", "clusterbundle", self._name, "--output=yaml")
        yield "describe", partial(kubectl, "describe", "clusterbundle", self._name)
        yield "edit, server-side", partial(kubectl, "apply", "--server-side", "-f", self._edited())
        kubectl("apply", "-f", self._edited())
        edited = self._edited()
        yield "diff", partial(kubectl, "diff", "-f", edited, code=1)
        for feature in ("edit", "apply unchanged"):
            yield feature, partial(kubectl, "apply", "-f", edited)
        yield "delete", partial(kubectl, "delete", "clusterbundle", self._name, "--wait=false")


def interfaces(files: Sequence[Path]) -> Figures:
    """Without files, it takes ConfigMaps of 10 kB."""
    inputs = {file.name: [one.content for one in read_documents(file.read_bytes())] for file in files}
    inputs = inputs or {
        f"{count} ConfigMaps": [config_map(f"bulk-{n}", noise(n, 10_000)) for n in range(count)] for count in (3, 500)
    }
    with Lab() as lab:
        product = Ours(lab)
        lab.sign_in()
        for number, (label, objects) in enumerate(inputs.items()):
            bundle = _Bundle(lab, f"input-{number}", objects)
            ways = {"REST": bundle.rest, "client": bundle.client, "dashboard": bundle.dashboard}
            for way, features in (ways | {"kubectl": bundle.kubectl}).items():
                for feature, work in features():
                    wait_for(product.is_idle)
                    yield f"interfaces: {label}, {way}, {feature} ms", 1000 * timed(work)
