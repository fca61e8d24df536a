"""Charts that are written in a test, and rendered against the sandbox."""

import os
import subprocess
import uuid

import pytest

from controlplane.clusters.client import ClusterClient
from controlplane.clusters.kubeconfig import kubeconfig_for
from controlplane.documents.reading import read_documents
from controlplane.documents.writing import to_yaml
from controlplane.kinds.source import Source
from controlplane.sources.access import Access
from controlplane.sources.errors import SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.helm.template import template
from controlplane.sources.programs.locating import path_of
from controlplane.sources.rendering.request import Request
from reconcilers.testing.cluster import Outsider
from tests.support.repositories import GitServer, packed


def shows(name="shown", **expressions):
    """A template of a ConfigMap that holds what each expression comes to."""
    data = "".join(f"  {key}: {{{{ {expression} | quote }}}}\n" for key, expression in expressions.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{data}"


def chart(files=None, name="shop", version="1.0.0", **metadata):
    """By default it shows its version and values, in a ConfigMap of its name."""
    shown = shows("{{ .Chart.Name }}", version=".Chart.Version", values="toJson .Values")
    described = to_yaml({"apiVersion": "v2", "name": name, "version": version, **metadata})
    return {"Chart.yaml": described, "templates/shown.yaml": shown} | (files or {})


def under(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


def archive(files=None, name="shop", version="1.0.0"):
    return packed(name, version, chart(files, name, version))


def data_of(rendered):
    return {one.content["metadata"]["name"]: one.content.get("data") for one in rendered.documents}


class Renderer:
    def __init__(self, git, proxy, endpoint, folder):
        self.namespace = f"helm-{uuid.uuid4().hex[:8]}"
        self.cluster = Outsider(endpoint, self.namespace)
        self.cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
        self.age_key = ""
        self.folder = folder
        self._git = git
        self._proxy = proxy
        self._endpoint = endpoint

    def _access_for(self, url):
        assert "://127.0.0.1:" in url
        return Access("loopback", age_key=self.age_key)

    def request(self, files=None, path=".", published=None, helm=None, user="", **fields):
        """`files` are committed to a new repository. `published` is a source's `chart`."""
        fetcher = Fetcher(self._access_for)
        repository = files and self._git.repository()
        git = files and {"url": repository.url, "path": path}
        source = Source.model_validate({"git": git, "chart": published, "helm": helm})
        return Request(
            source=source,
            namespace=self.namespace,
            fetcher=fetcher,
            snapshot=files and fetcher.snapshot(repository.url, repository.commit(files)),
            chart=published and fetcher.chart(source.chart.repository, source.chart.name, source.chart.version),
            cluster=ClusterClient(self._proxy.endpoint).variant(user=user),
            **{"name": "app"} | fields,
        )

    def __call__(self, *arguments, **options):
        return template(self.request(*arguments, **options))

    def failure(self, *arguments, **options):
        request = self.request(*arguments, **options)
        with pytest.raises(SourceError) as raised:
            template(request)
        return f"{raised.value.reason}: {raised.value}"

    def helm(self, files, *arguments):
        """Runs helm as a person would, in a folder with these files."""
        for path, content in (files | {".kubeconfig": to_yaml(kubeconfig_for({"sandbox": self._endpoint}))}).items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(content)
        environment = {"HOME": str(self.folder), "KUBECONFIG": ".kubeconfig", "KUBECACHEDIR": os.devnull}
        command = [path_of("helm"), *arguments, f"--namespace={self.namespace}"]
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)

    def as_helm_installs(self, files, *arguments):
        finished = self.helm(files, "install", "app", *arguments, "--dry-run=server")
        assert not finished.returncode, finished.stderr
        documents = read_documents(finished.stdout.partition("MANIFEST:")[2])
        return {one.content["metadata"]["name"]: one.content.get("data") for one in documents}


@pytest.fixture(scope="module")
def git():
    with GitServer() as server:
        yield server


@pytest.fixture
def render(git, proxy, servers, tmp_path):
    return Renderer(git, proxy, servers.sandbox.endpoint, tmp_path)
