"""What the API page offers to try. Whatever an example creates is called `example`, and the others act on that."""

from typing import Any

from api import actions, clusters, history, manifests, resources, rollouts
from controlplane.administration import directory, grants, tokens
from controlplane.administration.clusters import ClusterDocument
from controlplane.administration.notifiers import NotifierDocument
from controlplane.administration.repositories import RepositoryDocument
from controlplane.documents.values import Object
from controlplane.documents.writing import to_yaml
from controlplane.kinds.registry import AnyProvider, installed

NAME, NAMESPACE = "example", "default"
_NAMED = {"metadata": {"name": NAME}}
_OBJECT = {"apiVersion": "v1", "kind": "ConfigMap", **_NAMED, "data": {"greeting": "hello"}}

BODIES: dict[type[Any], Object] = {
    ClusterDocument: _NAMED | {"spec": {"server": "https://server.example", "token": "TOKEN"}},
    RepositoryDocument: _NAMED | {"spec": {"url": "https://server.example/team"}},
    NotifierDocument: _NAMED | {"spec": {"url": "https://server.example/hook", "events": ["stalled"]}},
    directory.UserDocument: _NAMED,
    directory.GroupDocument: _NAMED,
    grants.GrantSpec: {"user": NAME, "role": "view", "namespace": NAMESPACE},
    tokens.TokenSpec: {"name": NAME, "role": "view", "days": 1},
    clusters.ClusterPause: {"reason": "Maintenance"},
    manifests.ProgressOptions: {"items": []},
    resources.DeleteOptions: {},
    actions.Options: {"message": "Why, for the history"},
    actions.PauseOptions: {"reason": "Maintenance"},
    actions.RollbackOptions: {"revision": 1},
    actions.RestoreOptions: {},
    actions.ConfirmOptions: {"generation": 1},
    history.EraseOptions: {"revision": 1},
    rollouts.Approval: {"wave": "prod", "generation": 1},
    rollouts.SkipOptions: {"cluster": "sandbox"},
    rollouts.UndoOptions: {},
}
_LABELLING = {"metadata": {"labels": {"team": "shop"}}}
JSON_PATCH = [{"op": "add", "path": "/metadata/labels", "value": _LABELLING["metadata"]["labels"]}]
_PATCHES: dict[str, Object] = {
    "repositories": {"spec": {"namespaces": [NAMESPACE]}},
    "notifiers": {"spec": {"events": ["stalled", "recovered"]}},
    "users": {"spec": {"email": "ci@server.example"}},
}


def resource(provider: AnyProvider) -> Object:
    kind = provider.parent
    return {"apiVersion": kind.api_version, "kind": kind.name, **_NAMED, "spec": provider.example or {}}


def merge_patch(route: str) -> Object:
    return _PATCHES.get(route.split("/")[1], _LABELLING)


def documents(route: str, provider: AnyProvider | None) -> Object:
    """For a route that takes many: a bundle's objects, or else resources."""
    if provider:
        return _OBJECT
    kind = "Fleet" if route.startswith("/fleet/") else "Bundle"
    return next(resource(one) for one in installed().all() if one.parent.name == kind)


def path_parameter(name: str, route: str, cluster: str) -> str | None:
    """Resources go to a real cluster. No example pauses, changes or removes that."""
    if name == "cluster" and ("/apis/" in route or route.endswith(("/apply", "/plan"))):
        return cluster
    return {"namespace": NAMESPACE, "id": None}.get(name, NAME)


def commands(url: str, cluster: str) -> dict[str, str]:
    """For a shell that has $TOKEN, by what they do."""
    curl = 'curl -sS --fail-with-body -H "Authorization: Bearer $TOKEN"'
    bundle = {"apiVersion": "controlplane.internal/v1", "kind": "Bundle", **_NAMED, "spec": {"objects": [_OBJECT]}}
    return {
        "List your clusters": f"{curl} {url}/clusters",
        "List the Bundles in all of them": f"{curl} {url}/clusters/-/apis/controlplane.internal/v1/bundles",
        "Plan a Bundle, which changes nothing; /apply in place of /plan saves it": (
            f"{curl} {url}/clusters/{cluster}/plan --data-binary @- <<EOF\n{to_yaml(bundle)}EOF"
        ),
    }
