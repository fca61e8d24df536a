"""NamespaceAccess: the installation's binding through which all Bundles of a namespace act."""

from typing import Any

from reconcilers import Context, Kind, Model, NoStatus, Object, Owns, Parent, Provider, Step
from reconcilers.bundle.schema import GROUP

RBAC = "rbac.authorization.k8s.io"
KIND, NAME = "NamespaceAccess", "bundles"


class AccessSpec(Model):
    """It has no fields."""


def user_of(resource: Parent[Any]) -> str:
    return f"controlplane:namespace:{resource.namespace}"


def _binding(access: Context[AccessSpec, NoStatus]) -> Object:
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "RoleBinding",
        # Named apart for each installation, so that two can share a namespace.
        "metadata": {"name": f"controlplane:{access.name}:{access.digest('installation')[:8]}"},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "admin"},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user_of(access)}],
    }


provider = Provider[AccessSpec, NoStatus](
    agent="namespace-access-controller",
    parent=Kind(
        group=GROUP,
        version="v1",
        name=KIND,
        plural="namespaceaccesses",
        description="Lets a namespace's Bundles act there. It comes with the first and goes with the last.",
        spec=AccessSpec,
        status=NoStatus,
        internal=True,
    ),
    owns=[Owns(f"{RBAC}/v1", "RoleBinding")],
    permissions=[{"apiGroups": [RBAC], "resources": ["clusterroles"], "verbs": ["bind"], "resourceNames": ["admin"]}],
    steps=[Step("binding", render=_binding)],
)
