"""The Broker's spec, status and defaults."""

import os
from typing import Any
from uuid import uuid4

from pydantic import Field

from reconcilers import Context, LabelSelector, Model, Parent

_IMAGES = "ccr.ccs.tencentyun.com/stream"


class Workload(Model):
    image: str = Field("", pattern=r"^\S*$", max_length=1000)
    """The container image. Empty means the operator's default."""
    replicas: int = Field(0, lt=2**31)
    """How many pods to run. Zero or less means the operator's default."""


class Counter(Model):
    count: int = Field(ge=0, lt=2**63)
    """Events per partition."""


class Partition(Model):
    counter: Counter | None = None


class BrokerSpec(Model):
    uuid: str = Field("", max_length=253)
    """Ends the stream's name. Generated when empty, and fixed from then on."""
    selector: LabelSelector | None = None
    """Which StoreSets hold the stream. Without one, all do."""
    partition: Partition | None = None
    """When the data plane starts a new partition."""
    dispatcher: Workload = Workload()
    publisher: Workload = Workload()


class DispatcherStatus(Model):
    svc_name: str | None = None
    workload_status: dict[str, Any] | None = None


class PublisherStatus(Model):
    workload_status: dict[str, Any] | None = None


class BrokerStatus(Model):
    uuid: str | None = None
    dispatcher: DispatcherStatus = DispatcherStatus()
    publisher: PublisherStatus = PublisherStatus()


Broker = Context[BrokerSpec, BrokerStatus]


def default_uuid(broker: Parent[BrokerSpec]) -> None:
    broker.spec.uuid = broker.spec.uuid or str(uuid4())


def default_dispatcher(broker: Parent[BrokerSpec]) -> None:
    _default_workload(broker.spec.dispatcher, "dispatcher", replicas=2)


def default_publisher(broker: Parent[BrokerSpec]) -> None:
    _default_workload(broker.spec.publisher, "publisher", replicas=1)


def _default_workload(workload: Workload, module: str, replicas: int) -> None:
    setting = f"BROKER_{module.upper()}"
    workload.image = workload.image or os.environ.get(f"{setting}_IMAGE") or f"{_IMAGES}/{module}:latest"
    if workload.replicas <= 0:
        workload.replicas = int(os.environ.get(f"{setting}_REPLICAS") or replicas)
