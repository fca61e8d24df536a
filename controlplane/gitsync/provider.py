"""The kind GitSync."""

from controlplane.gitsync import contents, planning, rules
from controlplane.gitsync.schema import GROUP, KIND, GitSyncSpec, GitSyncStatus
from controlplane.kinds.declarations import RESOURCES, Column, Kind
from controlplane.kinds.embedded import secrets_among
from controlplane.kinds.provider import SAVED, Provider, Step
from controlplane.kinds.source import secret_values_in

provider = Provider[GitSyncSpec, GitSyncStatus](
    agent="gitsync-controller",
    parent=Kind(
        group=GROUP,
        version="v1",
        name=KIND,
        plural="gitsyncs",
        description="Keeps Fleets, bundles and other resources in step with a folder in Git.",
        namespaced=False,
        clusterless=True,
        spec=GitSyncSpec,
        status=GitSyncStatus,
        sensitive=[secrets_among("objects"), secret_values_in],
        takes_manifests=True,
        conditions=[SAVED],
        columns=[Column("Resources", "status.resources"), Column("Healthy", "status.healthy")],
    ),
    owns=[RESOURCES],
    atomic=True,
    declares=contents.declared,
    max_prune=contents.max_prune,
    releases=contents.reason_to_keep,
    planner=planning.plan,
    steps=[
        Step("resources", render=contents.resources, validate=rules.validate, validate_update=rules.validate_update)
    ],
    example={"source": {"git": {"url": "https://git.example/platform.git", "ref": "main", "path": "fleets"}}},
)
