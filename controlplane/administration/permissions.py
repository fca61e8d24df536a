"""The least RBAC that some kinds need, from their providers, and which of it a cluster withholds."""

from collections.abc import Iterator, Sequence
from itertools import product

from controlplane.clusters.errors import ClusterError
from controlplane.clusters.models import Cluster
from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, canonical
from controlplane.engine import health
from controlplane.kinds.context import Parent
from controlplane.kinds.declarations import ANYTHING
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.store.errors import BadRequest

RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]


def _rule(group: str, resource: str, verbs: list[str], names: Sequence[str] = ()) -> Object:
    rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs}
    return rule | ({"resourceNames": list(names)} if names else {})


def _plural(object_type: ObjectType) -> str:
    """Kubernetes' own convention. A kind that departs from it adds a rule to its `permissions`."""
    name = object_type.kind.lower()
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return f"{name[:-1]}ies"
    return name if name == "endpoints" else f"{name}es" if name.endswith(("s", "x", "ch", "sh")) else f"{name}s"


def _rules_of(provider: AnyProvider, namespaces: Sequence[str]) -> Iterator[Object]:
    yield from provider.permissions
    if provider.acts_as:
        parents = (
            Parent("", namespace, "", {}, {}, provider.parent.spec.model_construct(), {}, lambda ref: None)
            for namespace in namespaces
        )
        yield _rule("", "users", ["impersonate"], [provider.acts_as(parent) for parent in parents])
        yield _rule("", "namespaces", ["get"])
    for owns in (owns for owns in provider.owns if not owns.stored):
        group, plural = ("*", "*") if owns == ANYTHING else (owns.group, _plural(owns))
        if provider.acts_as:
            # Only the watches are the installation's own.
            yield _rule(group, plural, ["list", "watch"])
        else:
            yield _rule(group, plural, ["*"] if owns == ANYTHING else [*_READ, "create", "patch", "delete"])
            # Whatever has replicas may be under an autoscaler.
            if group not in ("", RBAC):
                yield _rule("autoscaling", "horizontalpodautoscalers", ["list"])
    for watched in provider.watches:
        yield _rule(watched.group, _plural(watched), [*_READ, "patch"] if watched.edits else _READ)


def _with_helpers(kinds: Sequence[str]) -> list[AnyProvider]:
    """The providers of these kinds, or of all, and of the kinds that those rely on."""
    if unknown := [kind for kind in kinds if not installed().by_name(kind)]:
        served = ", ".join(provider.parent.name for provider in installed().all())
        raise BadRequest(f"{unknown[0][:63]} is not one of the kinds {served}.")
    chosen = [provider for provider in installed().all() if not kinds or provider.parent.name in kinds]
    owned = {owns.kind for provider in chosen for owns in provider.owns if owns.stored}
    wanted = {*(provider.parent.name for provider in chosen), *owned, *(k for p in chosen for k in p.relies_on)}
    return [provider for provider in installed().all() if provider.parent.name in wanted]


def least_rules(kinds: Sequence[str], namespaces: Sequence[str] = ()) -> list[Object]:
    """`namespaces` limits whom Bundles may be run as."""
    rules = [_rule("", "namespaces", ["get"], ["kube-system"])]
    rules += (rule for provider in _with_helpers(kinds) for rule in _rules_of(provider, namespaces))
    return list({canonical(rule): rule for rule in rules}.values())


def manifests(rules: list[Object], name: str, namespace: str) -> list[Object]:
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}},
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules},
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        },
    ]


def check_connection(cluster: Cluster, kinds: Sequence[str]) -> Object:
    """Without kinds: for those that the cluster has resources of, or if it has none, for all."""
    stored = cluster.resources.values_list("kind", "namespace").distinct()
    kinds = kinds or sorted({kind for kind, _ in stored if installed().by_name(kind)})
    rules = least_rules(kinds, sorted({ns for kind, ns in stored if (p := installed().by_name(kind)) and p.acts_as}))
    reading = health.read_health(cluster.client())
    report = {"health": reading.health.value, "message": reading.message, "kubernetesVersion": reading.version}
    try:
        missing = [] if reading.message else list(dict.fromkeys(_missing(cluster, rules)))
    except ClusterError as error:
        report["message"], missing = f"cannot ask for our permissions: {error}", []
    return report | {
        "kinds": [provider.parent.name for provider in _with_helpers(kinds)],
        "missingPermissions": missing,
    }


def _missing(cluster: Cluster, rules: list[Object]) -> Iterator[str]:
    def is_allowed(verb: str, group: str, resource: str, name: str) -> bool:
        plural, _, part = resource.partition("/")
        attributes = {"verb": verb, "group": group, "resource": plural, "subresource": part, "name": name}
        path, review = (
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            {"spec": {"resourceAttributes": attributes}},
        )
        return bool(cluster.client().transport.request("POST", path, body=review)["status"]["allowed"])

    for rule in [] if is_allowed("*", "*", "*", "") else rules:
        for verb, group, resource, name in product(
            rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
        ):
            if not is_allowed(verb, group, resource, name):
                yield " ".join(filter(None, [verb, f"{resource}.{group}".rstrip("."), name]))
