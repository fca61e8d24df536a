"""The least RBAC that some kinds need, from their providers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from controlplane.clusters.references import ObjectType
from controlplane.documents.values import Object, canonical
from controlplane.kinds.context import Parent
from controlplane.kinds.declarations import ANYTHING
from controlplane.kinds.registry import AnyProvider, installed
from controlplane.store.errors import BadRequest
from controlplane.workloads.descendants import THROUGH, WORKLOADS

RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]
# Kubernetes' own resources that lie in no namespace, and for which a Role therefore does nothing.
_CLUSTER_SCOPED = {
    *("namespaces", "nodes", "persistentvolumes", "users", "groups", "clusterroles", "clusterrolebindings"),
    *("customresourcedefinitions", "apiservices", "storageclasses", "csidrivers", "csinodes", "volumeattachments"),
    *("ingressclasses", "priorityclasses", "runtimeclasses", "certificatesigningrequests"),
    *("mutatingwebhookconfigurations", "validatingwebhookconfigurations", "tokenreviews", "subjectaccessreviews"),
}


@dataclass(frozen=True)
class Rules:
    cluster_wide: list[Object]
    # For each of the namespaces that they were asked for.
    namespaced: list[Object]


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
    if provider.acts_as or (namespaces and provider.is_confined):
        # Rights within a namespace go with it, and this one tells that it has gone.
        yield _rule("", "namespaces", ["get"], namespaces)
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
            if owns.group_kind in WORKLOADS:
                yield from _rules_for_diagnosis(owns)
        # How healthy a custom object or a claim is depends on its definition or class.
        if owns == ANYTHING or owns.kind == "PersistentVolumeClaim" or ("." in group and group != RBAC):
            yield _rule("apiextensions.k8s.io", "customresourcedefinitions", ["get"])
            yield _rule("storage.k8s.io", "storageclasses", ["get"])
        if owns == ANYTHING or ("." in group and group != RBAC):
            # To tell a kind that was removed from one that is only not served.
            yield _rule("apiextensions.k8s.io", "customresourcedefinitions", ["list"])
            yield _rule("apiregistration.k8s.io", "apiservices", ["list"])
    for watched in provider.watches:
        yield _rule(watched.group, _plural(watched), [*_READ, "patch"] if watched.edits else _READ)


def _rules_for_diagnosis(workload: ObjectType) -> Iterator[Object]:
    yield from (_rule("", "pods", ["list"]), _rule("", "events", ["list"]), _rule("", "pods/log", ["get"]))
    if through := THROUGH.get(workload.group_kind):
        yield _rule(through.group, _plural(through), ["list"])


def providers_of(kinds: Sequence[str], confined: bool = False) -> list[AnyProvider]:
    """Of these kinds and those that they rely on. By default of all, or of all that stay within a namespace."""
    if unknown := [kind for kind in kinds if not installed().by_name(kind)]:
        served = ", ".join(provider.parent.name for provider in installed().all())
        raise BadRequest(f"{unknown[0][:63]} is not one of the kinds {served}.")
    kinds = kinds or [provider.parent.name for provider in installed().all() if provider.is_confined or not confined]
    chosen = [provider for provider in installed().all() if provider.parent.name in kinds]
    owned = {owns.kind for provider in chosen for owns in provider.owns if owns.stored}
    wanted = {*(provider.parent.name for provider in chosen), *owned, *(k for p in chosen for k in p.relies_on)}
    return [provider for provider in installed().all() if provider.parent.name in wanted]


def least_rules(providers: Sequence[AnyProvider], namespaces: Sequence[str], namespace_grants: bool) -> Rules:
    """Given `namespaces`, the kinds that stay within one get rights in those alone."""
    cluster_wide, namespaced = [_rule("", "namespaces", ["get"], ["kube-system"])], []
    for provider in providers:
        for rule in _rules_of(provider, namespaces):
            if not (namespaces and provider.is_confined and "resources" in rule):
                cluster_wide.append(rule)
                continue
            # The right to bind a ClusterRole counts where the binding is.
            wide = [] if rule["verbs"] == ["bind"] else [r for r in rule["resources"] if _is_cluster_scoped(r)]
            cluster_wide.append(rule | {"resources": wide})
            namespaced.append(rule | {"resources": [r for r in rule["resources"] if r not in wide]})
        if provider.runs_pods and (namespace_grants or not namespaces):
            # To see whether a namespace holds an account with rights outside it.
            cluster_wide += (_rule(RBAC, bindings, ["list"]) for bindings in ("clusterrolebindings", "rolebindings"))
    return Rules(_distinct(cluster_wide), _distinct(namespaced))


def _is_cluster_scoped(resource: str) -> bool:
    return resource.partition("/")[0] in _CLUSTER_SCOPED


def _distinct(rules: Iterable[Object]) -> list[Object]:
    return list({canonical(rule): rule for rule in rules if rule.get("resources") != []}.values())


def manifests(rules: Rules, name: str, namespace: str, namespaces: Sequence[str]) -> Iterator[Object]:
    """Roles come first, so that an account whose rights are being narrowed is never without them."""
    account = {"name": name, "namespace": namespace}
    yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}
    roles = [("Role", {"namespace": place}, rules.namespaced) for place in namespaces if rules.namespaced]
    for kind, place, granted in [*roles, ("ClusterRole", {}, rules.cluster_wide)]:
        yield {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": {"name": name, **place}, "rules": granted}
        yield {
            "apiVersion": f"{RBAC}/v1",
            "kind": f"{kind}Binding",
            "metadata": {"name": name, **place},
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", **account}],
        }
