"""The dispatcher, its Service, and the publisher."""

import json

from reconcilers import Child, Object, as_label_value, as_service_name
from reconcilers.broker.schema import Broker, Workload

_EVENT_PORT = "http-cloudevent"
_PROBE = {
    "httpGet": {"path": "/health", "port": 8080},
    "initialDelaySeconds": 3,
    "timeoutSeconds": 5,
    "periodSeconds": 5,
    "successThreshold": 1,
    "failureThreshold": 3,
}


def _name(broker: Broker, module: str) -> str:
    return as_service_name(broker.name, f"-{module}")


def _pod_selector(broker: Broker, module: str) -> dict[str, str]:
    """Without the Broker's own labels: they may change, and a Deployment's selector may not."""
    return {"module": module, "broker": as_label_value(broker.name)}


def _store_selector(broker: Broker) -> str:
    selector = broker.spec.selector.to_document() if broker.spec.selector else {}
    parts = {
        "matchLabels": dict(sorted(selector.get("matchLabels", {}).items())),
        "matchExpressions": selector.get("matchExpressions"),
    }
    given = {key: value for key, value in parts.items() if value}
    return json.dumps(given, separators=(",", ":")) if given else ""


def _deployment(
    broker: Broker, module: str, workload: Workload, args: list[str], container: Object, pod: Object
) -> Object:
    labels = broker.labels | _pod_selector(broker, module)
    # The kubelet would expand $(NAME) in an argument.
    stream = f"{broker.namespace}-{broker.name}-{broker.spec.uuid}".replace("$", "$$")
    container = container | {
        "name": module,
        "image": workload.image,
        "command": [f"./{module}"],
        "workingDir": "/",
        "args": [f"--STREAM_NAME={stream}", f"--SELECTOR={_store_selector(broker)}", *args],
        "livenessProbe": _PROBE,
        "readinessProbe": _PROBE,
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": _name(broker, module), "labels": labels},
        "spec": {
            "replicas": workload.replicas,
            "selector": {"matchLabels": _pod_selector(broker, module)},
            "template": {
                "metadata": {"labels": labels},
                "spec": pod | {"serviceAccountName": broker.name, "containers": [container]},
            },
        },
    }


def dispatcher_service(broker: Broker) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": _name(broker, "dispatcher")},
        "spec": {
            "type": "ClusterIP",
            "selector": _pod_selector(broker, "dispatcher"),
            "ports": [{"name": _EVENT_PORT, "protocol": "TCP", "port": 80, "targetPort": 80}],
        },
    }


def dispatcher(broker: Broker) -> Object:
    container = {"ports": [{"name": _EVENT_PORT, "protocol": "TCP", "containerPort": 80}]}
    return _deployment(broker, "dispatcher", broker.spec.dispatcher, [], container, {})


def publisher(broker: Broker) -> Object:
    container = {
        "ports": [{"name": "http-manager", "protocol": "TCP", "containerPort": 8080}],
        "env": [{"name": "NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
    }
    pod = {"hostname": _name(broker, "publisher")}
    return _deployment(broker, "publisher", broker.spec.publisher, [f"--BROKER={broker.name}"], container, pod)


def observe_service(broker: Broker, service: Child) -> None:
    broker.status.uuid = broker.spec.uuid
    broker.status.dispatcher.svc_name = service.ref.name


def observe_dispatcher(broker: Broker, deployment: Child) -> None:
    broker.status.dispatcher.workload_status = deployment.status


def observe_publisher(broker: Broker, deployment: Child) -> None:
    broker.status.publisher.workload_status = deployment.status
