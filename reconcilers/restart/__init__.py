"""RestartTrigger: rolls workloads when the content of a Secret or ConfigMap changes."""

from reconcilers import Column, Kind, Provider, Step, Watches
from reconcilers.restart import restarts, schema
from reconcilers.restart.schema import TriggerSpec, TriggerStatus

provider = Provider[TriggerSpec, TriggerStatus](
    agent="restart-trigger-controller",
    parent=Kind(
        group="controlplane.internal",
        version="v1",
        name="RestartTrigger",
        plural="restarttriggers",
        description="Restarts workloads when a Secret or ConfigMap changes.",
        spec=TriggerSpec,
        status=TriggerStatus,
        columns=[Column("Restarts", "status.restarts")],
    ),
    watches=[
        Watches("v1", "Secret"),
        Watches("v1", "ConfigMap"),
        *(Watches(workload.api_version, workload.kind, edits=True) for workload in restarts.WORKLOADS),
    ],
    steps=[
        Step(
            "targets",
            validate=schema.validate,
            finish=restarts.report,
            steps=[
                Step("restart", render=restarts.render, observe=restarts.observe),
                Step("waiting", render=restarts.await_turns),
            ],
        )
    ],
    example={"targets": [{"kind": "Deployment", "name": "web"}]},
)
