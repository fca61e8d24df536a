"""The accounts that a firewall's agent uses: one in the seed, one in the shoot."""

from reconcilers import Apply, Object
from reconcilers.firewall import settings
from reconcilers.firewall.schema import GROUP, Deployment

RBAC = "rbac.authorization.k8s.io"
SHOOT_NAMESPACE = "firewall"
_READ = ["get", "list", "watch"]
_WRITE = [*_READ, "create", "update", "patch", "delete"]


def account_name(deployment: Deployment, side: str) -> str:
    return f"firewall-controller-{side}-access-{deployment.name}"


def _rule(group: str, resources: list[str], verbs: list[str]) -> Object:
    return {"apiGroups": [group], "resources": resources, "verbs": verbs}


SEED_RULES = [_rule(GROUP, ["firewalls", "firewalls/status"], _READ)]
SHOOT_RULES = [
    _rule("", ["pods", "secrets", "services"], _READ),
    _rule("networking.k8s.io", ["networkpolicies"], _READ),
    _rule("", ["events"], ["*"]),
    _rule("apiextensions.k8s.io", ["customresourcedefinitions"], [*_READ, "create", "update"]),
    _rule("", ["services", "endpoints"], [*_READ, "create", "update"]),
    _rule(
        "metal-stack.io",
        [f"{kind}{part}" for kind in ("firewalls", "clusterwidenetworkpolicies") for part in ("", "/status")],
        _WRITE,
    ),
]


def _account(name: str, namespace: str, role: str, rules: list[Object], labels: dict[str, str]) -> list[Object]:
    metadata = {"name": name, "namespace": namespace}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata | {"labels": labels}},
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata | {"annotations": {"kubernetes.io/service-account.name": name}},
            "type": "kubernetes.io/service-account-token",
        },
        {"apiVersion": f"{RBAC}/v1", "kind": role, "metadata": metadata, "rules": rules},
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": f"{role}Binding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        },
    ]


def seed(deployment: Deployment) -> list[Object]:
    rules = list(SEED_RULES)
    # A rule without names would cover every Secret.
    if secrets := settings.shoot_access_secrets():
        rules.append(_rule("", ["secrets"], _READ) | {"resourceNames": secrets})
    labels = {"token-invalidator.resources.gardener.cloud/skip": "true"}
    return _account(account_name(deployment, "seed"), deployment.namespace, "Role", rules, labels)


def shoot_place() -> list[tuple[str, str]]:
    return [(settings.text("SHOOT_CLUSTER"), SHOOT_NAMESPACE)]


def shoot_namespace(deployment: Deployment) -> Apply:
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SHOOT_NAMESPACE}}
    return Apply(namespace, cluster=settings.text("SHOOT_CLUSTER"))


def shoot(deployment: Deployment) -> list[Apply]:
    objects = _account(account_name(deployment, "shoot"), SHOOT_NAMESPACE, "ClusterRole", SHOOT_RULES, {})
    return [Apply(manifest, cluster=settings.text("SHOOT_CLUSTER")) for manifest in objects]


def report(deployment: Deployment, problem: str | None) -> None:
    deployment.set_condition("RBACProvisioned", not problem, "Error" if problem else "Provisioned", problem or "")
