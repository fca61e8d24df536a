"""One parent's three children, the same for every contender."""

from typing import Any

PER_NAMESPACE = 500
APPLY = "application/apply-patch+yaml"
_COLLECTIONS = {"ServiceAccount": "/api/v1", "Service": "/api/v1", "Deployment": "/apis/apps/v1"}


def place_of(number: int) -> tuple[str, str]:
    return f"bench-{number // PER_NAMESPACE}", f"app-{number}"


def children(namespace: str, name: str, version: int = 1) -> list[dict[str, Any]]:
    labels = {"app": name}
    pod = {"serviceAccountName": name, "containers": [{"name": "app", "image": f"app:{version}"}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    specs: dict[tuple[str, str], dict[str, Any]] = {
        ("v1", "ServiceAccount"): {},
        ("v1", "Service"): {"spec": {"clusterIP": "None", "selector": labels, "ports": [{"port": 80}]}},
        ("apps/v1", "Deployment"): {"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}},
    }
    return [
        {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **spec}
        for (api_version, kind), spec in specs.items()
    ]


def path_of(child: dict[str, Any]) -> str:
    kind, metadata = child["kind"], child["metadata"]
    return f"{_COLLECTIONS[kind]}/namespaces/{metadata['namespace']}/{kind.lower()}s/{metadata['name']}"
