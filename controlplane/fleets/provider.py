"""The kind Fleet."""

from collections.abc import Iterable

from controlplane.fleets import pins, planning, reporting, rules
from controlplane.fleets.passes import Fleet, FleetPass
from controlplane.fleets.schema import GROUP, KIND, FleetSpec, FleetStatus
from controlplane.kinds.declarations import Column, Kind, Owns
from controlplane.kinds.intents import Delete
from controlplane.kinds.provider import Provider, Step


def _record_write(fleet: Fleet, problem: str | None) -> None:
    one, cluster = fleet.once(FleetPass), fleet.item
    before = one.progress.refused.get(cluster)
    one.members.record_write(cluster, problem)
    if not problem or before != one.progress.refused[cluster]:
        # A refusal, or a write that changed nothing, brings no pass by itself.
        fleet.call_again(1)


def _deletions(fleet: Fleet) -> Iterable[Delete]:
    return fleet.once(FleetPass).deletions()


def _report(fleet: Fleet) -> None:
    reporting.report(fleet.once(FleetPass))


provider = Provider[FleetSpec, FleetStatus](
    agent="fleet-controller",
    parent=Kind(
        group=GROUP,
        version="v1",
        name=KIND,
        plural="fleets",
        description="One resource in each of many clusters, changed in waves.",
        namespaced=False,
        clusterless=True,
        spec=FleetSpec,
        status=FleetStatus,
        sensitive=[rules.secrets_in],
        columns=[
            Column("Clusters", "status.clusters"),
            Column("Updated", "status.updated"),
            Column("Healthy", "status.ready"),
        ],
    ),
    # A pass applies only the members that are owed, so one that it leaves out is not thereby unwanted.
    owns=[Owns("*", "*", stored=True, pruned=False)],
    reaches=rules.reaches,
    pins=pins.sources_of,
    planner=planning.plan,
    releases=lambda fleet, live: fleet.once(FleetPass).reason_to_keep(live),
    steps=[
        Step(
            "members",
            validate=rules.validate,
            each=lambda fleet: fleet.once(FleetPass).writes,
            render=lambda fleet: fleet.once(FleetPass).writes[fleet.item](),
            ready=lambda fleet, member: True,
            finish=_record_write,
            gates=False,
        ),
        Step("leavers", render=_deletions, delete=_deletions, ready=lambda fleet, member: True, gates=False),
        Step("rollout", render=_report, delete=_report),
    ],
    example={
        "clusterSelector": {"matchLabels": {"tier": "apps"}},
        "template": {
            "apiVersion": f"{GROUP}/v1",
            "kind": "Bundle",
            "metadata": {"namespace": "default"},
            "spec": {
                "objects": [
                    {
                        "apiVersion": "v1",
                        "kind": "ConfigMap",
                        "metadata": {"name": "site"},
                        "data": {"cluster": "${cluster.name}"},
                    }
                ]
            },
        },
        "waves": [
            {"name": "canary", "clusterSelector": {"matchLabels": {"env": "staging"}}, "soak": "10m"},
            {"name": "prod", "maxConcurrent": "25%", "approval": "Required"},
        ],
    },
)
