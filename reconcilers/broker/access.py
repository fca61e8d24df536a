"""The account that a Broker's pods run as, and what it may read."""

from reconcilers import Object
from reconcilers.broker.schema import Broker

RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]
RULES = [
    {"apiGroups": ["core.stream-stack.tanx"], "resources": ["storesets"], "verbs": _READ},
    {"apiGroups": ["knative.stream-stack.tanx"], "resources": ["brokers", "subscriptions"], "verbs": _READ},
]


def _cluster_wide_name(broker: Broker) -> str:
    # No namespace or name can hold a colon, so `a` + `b-c` and `a-b` + `c` stay apart.
    return f"stream-stack-broker:{broker.namespace}:{broker.name}"


def service_account(broker: Broker) -> Object:
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": broker.name}}


def cluster_role(broker: Broker) -> Object:
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {"name": _cluster_wide_name(broker)},
        "rules": RULES,
    }


def cluster_role_binding(broker: Broker) -> Object:
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": _cluster_wide_name(broker)},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": _cluster_wide_name(broker)},
        "subjects": [{"kind": "ServiceAccount", "namespace": broker.namespace, "name": broker.name}],
    }
