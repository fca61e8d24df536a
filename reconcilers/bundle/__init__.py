"""Bundle and ClusterBundle: any Kubernetes objects, as `helm template` or `kustomize build` print them."""

from dataclasses import replace
from typing import Any

from reconcilers import ANYTHING, HOOK_ACTIONS, Column, Kind, Needs, Provider, Step, secret_values_in, secrets_among
from reconcilers.bundle import access, contents, rules
from reconcilers.bundle.schema import GROUP, BundleSpec, BundleStatus, ClusterBundleSpec


def _stage(name: str) -> Step[Any, BundleStatus]:
    return Step(name, render=contents.stage(name))


cluster_provider = Provider[Any, BundleStatus](
    agent="cluster-bundle-controller",
    parent=Kind(
        group=GROUP,
        version="v1",
        name="ClusterBundle",
        plural="clusterbundles",
        description="Any Kubernetes objects, anywhere in the cluster.",
        namespaced=False,
        spec=ClusterBundleSpec,
        status=BundleStatus,
        sensitive=[secrets_among("objects"), secret_values_in],
        takes_manifests=True,
        columns=[Column("Objects", "status.objects"), Column("Healthy", "status.healthy")],
    ),
    owns=[ANYTHING],
    renders_from_spec=True,
    needs=contents.needs,
    declares=contents.declared,
    hooks=contents.hooks,
    tier=contents.tier,
    actions=HOOK_ACTIONS,
    max_prune=contents.max_prune,
    progress_deadline=contents.progress_deadline,
    steps=[
        replace(_stage("definitions"), validate=rules.validate, validate_update=rules.validate_update),
        # In one group, because an object may need the bundle's own webhook or APIService to be there.
        Step("apply", keeps_going=True, steps=[_stage("objects"), _stage("webhooks")]),
    ],
    example={"objects": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "example"}}]},
)

_EXAMPLE_POD = {
    "metadata": {"labels": {"app": "web"}},
    "spec": {"containers": [{"name": "web", "image": "nginx:1.27"}]},
}

provider = replace(
    cluster_provider,
    agent="bundle-controller",
    parent=replace(
        cluster_provider.parent,
        name="Bundle",
        plural="bundles",
        description="Any Kubernetes objects in one namespace, under that namespace's own rights.",
        namespaced=True,
        spec=BundleSpec,
    ),
    needs=lambda bundle: [
        Needs(access.KIND, bundle.namespace, access.NAME, provided=True),
        *contents.needs(bundle),
    ],
    relies_on=[access.KIND],
    acts_as=access.user_of,
    runs_pods=True,
    when_forbidden=(
        "A Bundle acts as the user controlplane:namespace:NAMESPACE, with the admin role there. "
        "To allow more, bind another role to that user in the namespace, or use a ClusterBundle."
    ),
    example={
        "objects": [
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": "web"},
                "spec": {
                    "replicas": 2,
                    "selector": {"matchLabels": {"app": "web"}},
                    "template": _EXAMPLE_POD,
                },
            }
        ]
    },
)
