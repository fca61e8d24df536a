"""A folder of our documents on a real Git server, and the GitSync that follows it."""

from controlplane.store.models import Resource
from reconcilers import ObjectType
from tests.fleets.support import FLEET
from tests.sourced.support import manifests, next_poll
from tests.support.objects import bundle, config_map, make
from tests.support.rendering import AgeKey

KEY = AgeKey()
GITSYNC = ObjectType("controlplane.internal/v1", "GitSync")
GITSYNCS = "/fleet/apis/controlplane.internal/v1/gitsyncs"


class Folder:
    def __init__(self, harness, git):
        self.harness, self.git = harness, git

    def app(self, name, version="1", objects=None, metadata=None, **spec):
        """A Bundle, by default with a ConfigMap of its name."""
        metadata = {"namespace": self.harness.namespace} | (metadata or {})
        return bundle(*(objects or [config_map(name, version=version)]), name=name, metadata=metadata, **spec)

    def fleet(self, name="shop", version="1", **spec):
        return make(FLEET, name, spec={"clusterSelector": {}, "template": self.app(name, version)} | spec)

    def sync(self, name="platform", path="platform", metadata=None, **spec):
        source = {"git": {"url": self.git.url, "ref": "main", "path": path}}
        return make(GITSYNC, name, metadata, spec={"source": source, "cluster": "sandbox"} | spec)

    def commit(self, *documents, without=(), path="platform", **options):
        """Each in a file of its name."""
        files = {one["metadata"]["name"]: manifests(one) for one in documents} | dict.fromkeys(without)
        return self.git.commit({f"{path}/{name}.yaml": text for name, text in files.items()}, **options)

    def push(self, *documents, **options):
        commit = self.commit(*documents, **options)
        next_poll(self.harness)
        return commit

    def start(self, *documents, call=None, **spec):
        self.commit(*documents)
        sync = call("POST", GITSYNCS, self.sync(**spec)).json() if call else self.harness.apply(self.sync(**spec))
        self.harness.settle()
        return sync

    def saved(self, sync):
        condition = self.harness.condition(sync, "Saved")
        return condition["status"] == "True", condition["message"]

    def path_of(self, name):
        return f"/clusters/sandbox/apis/controlplane.internal/v1/namespaces/{self.harness.namespace}/bundles/{name}"


def generations(kind="Bundle"):
    return dict(Resource.objects.filter(kind=kind, deleted_at=None).values_list("name", "generation"))


def row(name, kind="Bundle"):
    return Resource.objects.get(kind=kind, name=name)
