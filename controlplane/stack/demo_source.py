"""The demo's entry among the repositories, and the bundle that it feeds."""

import re

from controlplane.administration import repositories
from controlplane.clusters.models import Cluster
from controlplane.documents.reading import read_object
from controlplane.documents.values import Object
from controlplane.repositories.models import Repository
from controlplane.sources.errors import SourceError
from controlplane.stack import demo, sandbox
from controlplane.stack.home import LOOPBACK, Home
from controlplane.store.models import Resource
from controlplane.store.revisions import OPERATOR
from controlplane.store.targets import Target
from controlplane.store.writes import changes

REPOSITORY = "sandbox-demo"
_ANY_PORT = re.compile(rf"http://{re.escape(LOOPBACK)}:\d+/{demo.NAME}")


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
    document = read_object((demo.examples() / "git.yaml").read_bytes())
    document["spec"]["source"]["git"]["url"] = spec["url"]
    target = Target.named_by(document, Cluster.objects.get(name=sandbox.NAME))
    if not target.rows().exists():
        with changes(OPERATOR, message="An example") as batch:
            batch.create(target, document)


def follow(home: Home, port: int) -> None:
    """The port changes if it was taken, and after a restore so does the password."""
    stored = Repository.objects.filter(name=REPOSITORY).first()
    if not (demo.repository_in(home).exists() and stored and _ANY_PORT.fullmatch(stored.url)):
        return
    spec = _spec(home, port)
    if stored.url != spec["url"]:
        with changes(OPERATOR, message="The demo's Git server has another port") as batch:
            for resource in Resource.objects.filter(spec__source__git__url=stored.url, deleted_at=None):
                batch.patch(Target.of(resource), {"spec": {"source": {"git": {"url": spec["url"]}}}})
    # Last, so that a start which is cut short finds the old URL again.
    repositories.change(OPERATOR, REPOSITORY, {"spec": spec}, is_patch=True)


def _spec(home: Home, port: int) -> Object:
    url = f"http://{LOOPBACK}:{port}/{demo.NAME}"
    return {"url": url, "username": demo.USERNAME, "password": demo.password_in(home)}
