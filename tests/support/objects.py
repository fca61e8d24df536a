"""Small documents for tests."""

import base64
from pathlib import Path

import pytest

from controlplane.documents.reading import read_documents
from controlplane.store.errors import Invalid
from reconcilers import ObjectType

CONFIG_MAP = ObjectType("v1", "ConfigMap")
SECRET = ObjectType("v1", "Secret")
SERVICE = ObjectType("v1", "Service")
ACCOUNT = ObjectType("v1", "ServiceAccount")
POD = ObjectType("v1", "Pod")
CLAIM = ObjectType("v1", "PersistentVolumeClaim")
QUOTA = ObjectType("v1", "ResourceQuota")
NAMESPACE = ObjectType("v1", "Namespace")
DEPLOYMENT = ObjectType("apps/v1", "Deployment")
CLUSTER_ROLE = ObjectType("rbac.authorization.k8s.io/v1", "ClusterRole")
CLUSTER_BINDING = ObjectType("rbac.authorization.k8s.io/v1", "ClusterRoleBinding")
BROKER = ObjectType("knative.stream-stack.tanx/v1", "Broker")
BINDING = ObjectType("rbac.authorization.k8s.io/v1", "RoleBinding")
ROLE = ObjectType("rbac.authorization.k8s.io/v1", "Role")
STATEFUL_SET = ObjectType("apps/v1", "StatefulSet")
DAEMON_SET = ObjectType("apps/v1", "DaemonSet")
JOB = ObjectType("batch/v1", "Job")
DEFINITION = ObjectType("apiextensions.k8s.io/v1", "CustomResourceDefinition")
BUNDLE = ObjectType("controlplane.internal/v1", "Bundle")
CLUSTER_BUNDLE = ObjectType("controlplane.internal/v1", "ClusterBundle")

EXAMPLES = Path(__file__).parents[2] / "examples"
ADOPT = {"annotations": {"controlplane.internal/adopt": "true"}}


def make(object_type, name, metadata=None, **fields):
    identity = {"apiVersion": object_type.api_version, "kind": object_type.kind}
    return {**identity, "metadata": {"name": name, **(metadata or {})}, **fields}


def config_map(name, metadata=None, **data):
    return make(CONFIG_MAP, name, metadata, data=data)


def broker(name="orders", metadata=None, **spec):
    return make(BROKER, name, metadata, spec=spec)


def container_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def actions_of(runs):
    return [(action["action"], action["kind"], action["name"]) for run in runs for action in run["actions"]]


def last_acting(runs):
    """The latest run that did something: a child's status may wake a later one that finds nothing to do."""
    return next(run for run in reversed(runs) if run["actions"])


def drift_in(runs):
    return [action for run in runs for action in run["actions"] if "drift" in action]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def secret(name, metadata=None, **data):
    return make(SECRET, name, metadata, stringData=data)


def workload(name, object_type=DEPLOYMENT, metadata=None, image="app:1", container=None, pod=None, **spec):
    containers = [{"name": "app", "image": image, **(container or {})}]
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **(pod or {})}}
    return make(
        object_type, name, metadata, spec={"selector": {"matchLabels": {"app": name}}, "template": template, **spec}
    )


def job(name, metadata=None, image="app:1", **spec):
    pod = {"containers": [{"name": "app", "image": image}], "restartPolicy": "Never"}
    return make(JOB, name, metadata, spec={"template": {"spec": pod}, **spec})


def role_binding(name, role, user="someone"):
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
    return make(BINDING, name, roleRef=reference, subjects=[{"kind": "User", "name": user}])


def definition(group, kind="Gadget", schema=None):
    plural, schema = f"{kind.lower()}s", schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}]
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
    return make(DEFINITION, f"{plural}.{group}", spec=spec)


def bundle(*objects, name="app", metadata=None, **spec):
    return make(BUNDLE, name, metadata, spec={"objects": list(objects), **spec})


def cluster_bundle(*objects, name="app", metadata=None, **spec):
    return make(CLUSTER_BUNDLE, name, metadata, spec={"objects": list(objects), **spec})


def example(name):
    return [document.content for document in read_documents((EXAMPLES / f"{name}.yaml").read_bytes())]


def refused_fields(save):
    with pytest.raises(Invalid) as refusal:
        save()
    return {cause.field: cause.message for cause in refusal.value.causes}


def reasons_of(events):
    return [event["reason"] for event in events]
