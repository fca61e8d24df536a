"""Knative's ConfigMapPropagation: pulls labelled ConfigMaps from another namespace into its own."""

from reconcilers import Column, Kind, Owns, Provider, Step, Watches, any_change
from reconcilers.propagation import copying
from reconcilers.propagation.schema import PropagationSpec, PropagationStatus

provider = Provider[PropagationSpec, PropagationStatus](
    agent="configmappropagation-controller",
    parent=Kind(
        group="configs.internal.knative.dev",
        version="v1alpha1",
        name="ConfigMapPropagation",
        plural="configmappropagations",
        description="Keeps copies of another namespace's labelled ConfigMaps.",
        spec=PropagationSpec,
        status=PropagationStatus,
        conditions=["Propagated"],
        immutable=["originalNamespace", "selector"],
        columns=[Column("Source", "spec.originalNamespace")],
    ),
    owns=[Owns("v1", "ConfigMap", when=any_change)],
    watches=[Watches("v1", "ConfigMap", edits=True)],
    adopts=copying.is_copy,
    releases=copying.reason_to_stop,
    steps=[
        Step(
            "copies",
            validate=copying.validate,
            render=copying.render,
            observe=copying.observe,
            finish=copying.report,
            created_event=copying.SUCCEEDED,
            failure="PropagationFailed",
        )
    ],
    example={"originalNamespace": "knative-eventing"},
)
