"""The demo's entry among the repositories, and the bundle and the Fleet that it feeds."""

import re
from typing import Any

from controlplane.administration import repositories
from controlplane.clusters.models import Cluster
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object
from controlplane.repositories.models import Repository
from controlplane.sources.errors import SourceError
from controlplane.stack import demo, demo_charts, sandbox
from controlplane.stack.home import LOOPBACK, Home
from controlplane.store.models import Resource
from controlplane.store.revisions import OPERATOR
from controlplane.store.targets import Target
from controlplane.store.writes import changes

REPOSITORY = "sandbox-demo"
_ANY_PORT = re.compile(rf"http://{re.escape(LOOPBACK)}:\d+")
_ADDRESSES = {
    "spec__source__git__url": f"/{demo.NAME}",
    "spec__template__spec__source__chart__repository": demo_charts.PATH,
}


def load(home: Home, port: int) -> None:
    """Creates what is missing. Without git it creates nothing, and `up` says so."""
    try:
        if not demo.repository_in(home).exists():
            demo.create(home)
    except SourceError:
        return
    spec = _spec(home, port)
    if not Repository.objects.filter(name=REPOSITORY).exists():
        repositories.register(OPERATOR, {"metadata": {"name": REPOSITORY}, "spec": spec})
    bundle, fleet = (read_object((demo.examples() / name).read_bytes()) for name in ("git.yaml", "fleet.yaml"))
    bundle["spec"]["source"]["git"]["url"] = f"{spec['url']}/{demo.NAME}"
    fleet["spec"]["template"]["spec"]["source"]["chart"]["repository"] = spec["url"] + demo_charts.PATH
    with changes(OPERATOR, message="An example") as batch:
        for document, cluster in ((bundle, Cluster.objects.get(name=sandbox.NAME)), (fleet, Cluster.fleet())):
            target = Target.named_by(document, cluster)
            if not target.rows().exists():
                batch.create(target, document)


def follow(home: Home, port: int) -> None:
    """The port changes if it was taken, and after a restore so does the password."""
    stored = Repository.objects.filter(name=REPOSITORY).first()
    if not (demo.repository_in(home).exists() and stored and _ANY_PORT.fullmatch(stored.url)):
        return
    spec = _spec(home, port)
    if stored.url != spec["url"]:
        # A Fleet's members get the new address from its rollout.
        resources = Resource.objects.filter(deleted_at=None, owner_id=None)
        with changes(OPERATOR, message="The demo's server has another port") as batch:
            for field, path in _ADDRESSES.items():
                patch: Any = spec["url"] + path
                for key in reversed(field.split("__")):
                    patch = {key: patch}
                for resource in resources.filter(**{field: stored.url + path}):
                    batch.patch(Target.of(resource), patch)
    # Last, so that a start which is cut short finds the old URL again.
    repositories.change(OPERATOR, REPOSITORY, {"spec": spec}, is_patch=True)


def _spec(home: Home, port: int) -> Object:
    url = f"http://{LOOPBACK}:{port}"
    return {"url": url, "username": demo.USERNAME, "password": demo.password_in(home)}
