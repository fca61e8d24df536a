"""Small documents for tests."""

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
