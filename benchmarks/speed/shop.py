"""An application of many components, each of ten kinds, in the order in which a chart would print them."""

import base64

from controlplane.documents.values import Object

VERSION = "app.kubernetes.io/version"
_RBAC = "rbac.authorization.k8s.io"


def objects(namespace: str, components: int, version: int) -> list[Object]:
    """A new version changes every one of them."""
    return [one for number in range(components) for one in _component(namespace, f"part-{number}", version)]


def _component(namespace: str, name: str, version: int) -> list[Object]:
    selector = {"app.kubernetes.io/name": name}
    labels = selector | {VERSION: str(version)}
    container = {
        "name": "app",
        "image": f"shop/{name}:{version}",
        "envFrom": [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
    }
    pod = {"serviceAccountName": name, "containers": [container]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    job = {"spec": {"template": {"spec": pod | {"restartPolicy": "Never"}}}}
    route = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}}
    bodies: dict[tuple[str, str], Object] = {
        ("networking.k8s.io/v1", "NetworkPolicy"): {"spec": {"podSelector": {"matchLabels": selector}}},
        ("v1", "ServiceAccount"): {},
        ("v1", "Secret"): {"data": {"PASSWORD": base64.b64encode(f"password-{version}-of-{name}".encode()).decode()}},
        ("v1", "ConfigMap"): {"data": {f"SETTING_{number}": f"value {version}" for number in range(20)}},
        (f"{_RBAC}/v1", "Role"): {"rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]},
        (f"{_RBAC}/v1", "RoleBinding"): {
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        },
        ("v1", "Service"): {"spec": {"selector": selector, "ports": [{"port": 80}]}},
        ("apps/v1", "Deployment"): {
            "spec": {"replicas": 0, "selector": {"matchLabels": selector}, "template": template}
        },
        ("batch/v1", "CronJob"): {"spec": {"schedule": "0 3 * * *", "suspend": True, "jobTemplate": job}},
        ("networking.k8s.io/v1", "Ingress"): {
            "spec": {"rules": [{"host": f"{name}.example", "http": {"paths": [route]}}]}
        },
    }
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return [{"apiVersion": api, "kind": kind, "metadata": metadata, **body} for (api, kind), body in bodies.items()]
