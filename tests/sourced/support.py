"""Bundles with a source, and what tests ask about them."""

from controlplane.documents.writing import to_yaml
from controlplane.history.entries import entry_document
from controlplane.store.models import Resource, Revision
from tests.support.objects import BUNDLE, CONFIG_MAP, make


def manifests(*objects):
    return "---\n".join(map(to_yaml, objects))


def chart(templates, version="1.0.0", values="", folder=""):
    files = {"Chart.yaml": f"apiVersion: v2\nname: shop\nversion: {version}\n", "values.yaml": values}
    files |= {f"templates/{name}": text for name, text in templates.items()}
    return {f"{folder}/{path}".lstrip("/"): text for path, text in files.items()}


def sourced(source, name="app", metadata=None, **spec):
    return make(BUNDLE, name, metadata, spec={"source": source, **spec})


def from_git(server, path="deploy", ref="main", name="app", metadata=None, **source):
    return sourced({"git": {"url": server.url, "ref": ref, "path": path}, **source}, name, metadata)


def next_poll(harness):
    harness.advance(61)
    harness.settle()


def revisions_of(resource):
    return list(map(entry_document, Revision.objects.filter(resource_uid=_uid(resource)).order_by("number")))


def objects_of(resource):
    return Resource.objects.get(pk=_uid(resource)).spec["objects"]


def shown(harness, resource):
    return harness.get(resource)["status"]["source"]


def data_of(harness, name):
    live = harness.cluster.get(CONFIG_MAP, name)
    return live and live.get("data")


def path_of(resource):
    metadata = resource["metadata"]
    return (
        f"/clusters/sandbox/apis/controlplane.internal/v1/namespaces/{metadata['namespace']}/bundles/{metadata['name']}"
    )


def _uid(resource):
    return resource["metadata"]["uid"]
