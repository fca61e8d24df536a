"""The stream-stack Broker: an account, then a dispatcher, and once that is ready, a publisher."""

from reconcilers import Column, Kind, Owns, Provider, Step
from reconcilers.broker import access, schema, workloads
from reconcilers.broker.schema import BrokerSpec, BrokerStatus

provider = Provider[BrokerSpec, BrokerStatus](
    agent="broker-controller",
    parent=Kind(
        group="knative.stream-stack.tanx",
        version="v1",
        name="Broker",
        plural="brokers",
        description="Runs the dispatcher and publisher of a stream-stack stream.",
        spec=BrokerSpec,
        status=BrokerStatus,
        generated=["uuid"],
        immutable=["uuid"],
        columns=[
            Column("Dispatchers", "status.dispatcher.workloadStatus.readyReplicas"),
            Column("Publishers", "status.publisher.workloadStatus.readyReplicas"),
        ],
    ),
    reaches_cluster=True,
    finalizer="finalizer.stream-stack.tanx",
    permissions=access.RULES,
    owns=[
        Owns("v1", "ServiceAccount"),
        Owns(f"{access.RBAC}/v1", "ClusterRole"),
        Owns(f"{access.RBAC}/v1", "ClusterRoleBinding"),
        Owns("v1", "Service"),
        Owns("apps/v1", "Deployment"),
    ],
    steps=[
        Step(
            "rolebinding",
            default=schema.default_uuid,
            steps=[
                Step("rolebinding-serviceaccount", render=access.service_account),
                Step("rolebinding-clusterrole", render=access.cluster_role),
                Step("rolebinding-binding", render=access.cluster_role_binding),
            ],
        ),
        Step(
            "dispatcher",
            default=schema.default_dispatcher,
            steps=[
                Step("dispatcher-svc", render=workloads.dispatcher_service, observe=workloads.observe_service),
                Step("dispatcher-dept", render=workloads.dispatcher, observe=workloads.observe_dispatcher),
            ],
        ),
        Step(
            "publisher",
            default=schema.default_publisher,
            steps=[Step("publisher-dept", render=workloads.publisher, observe=workloads.observe_publisher)],
        ),
    ],
    example={"dispatcher": {"replicas": 2}, "publisher": {"replicas": 1}},
)
