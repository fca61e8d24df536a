from typing import Any

from django.conf import settings

from controlplane.clusters.models import Cluster
from controlplane.commands import ConfiguredCommand
from controlplane.documents.reading import read_documents
from controlplane.kinds.registry import installed
from controlplane.stack import sandbox
from controlplane.store.revisions import OPERATOR
from controlplane.store.targets import Target
from controlplane.store.writes import changes


class Command(ConfiguredCommand):
    help = "Run by `up --demo`: create the examples in the sandbox. Those that exist stay as they are."

    def handle(self, *args: Any, **options: Any) -> None:
        cluster = Cluster.objects.get(name=sandbox.NAME)
        clusterless = {one.parent.name for one in installed().all() if one.parent.clusterless}
        with changes(OPERATOR, message="An example") as batch:
            for path in sorted((settings.ASSETS / "examples").glob("*.yaml")):
                for document in read_documents(path.read_bytes()):
                    is_clusterless = document.content["kind"] in clusterless
                    target = Target.named_by(document.content, Cluster.fleet() if is_clusterless else cluster)
                    if not target.rows().exists():
                        batch.create(target, document.content)
