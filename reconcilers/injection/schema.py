"""The NamespaceInjection's spec, status and rules."""

import os
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from reconcilers import (
    Context,
    DnsLabel,
    DnsSubdomain,
    FieldError,
    LabelSelector,
    Model,
    Parent,
    check_objects,
    dig,
)
from reconcilers.propagation.schema import obstacle_to_reading

PLACEHOLDER = "${namespace}"


class Copied(Model):
    kind: Literal["Secret", "ConfigMap"]
    name: DnsSubdomain


class InjectionSpec(Model):
    namespace_selector: LabelSelector = LabelSelector(match_labels={"knative-eventing-injection": "enabled"})
    """Which namespaces to fill. An empty selector means all."""
    system_namespace: DnsLabel = "knative-eventing"
    """Where the pull Secret and whatever else is copied come from."""
    pull_secret_name: DnsSubdomain | None = None
    """A Secret to copy and list on the injected ServiceAccounts. Knative's set defaults to the operator's."""
    objects: list[dict[str, Any]] | None = None
    """Your own objects in place of Knative's set. ${namespace} in a value stands for the namespace's name."""
    copied: list[Copied] = Field([], alias="copy")
    """Secrets and ConfigMaps of the system namespace to keep copied."""
    on_deselect: Literal["Keep", "Delete"] = "Keep"
    """What becomes of the objects when a namespace is no longer selected, or this injection is deleted."""


class NamespaceStatus(Model):
    name: str
    ready: bool = False
    message: str | None = None
    left_alone: list[str] | None = None
    """Objects of the same name that are someone else's."""


class InjectionStatus(Model):
    selected: int = 0
    injected: int = 0
    namespaces: list[NamespaceStatus] = []


Injection = Context[InjectionSpec, InjectionStatus]


def default(injection: Parent[InjectionSpec]) -> None:
    if injection.spec.pull_secret_name is None and injection.spec.objects is None:
        injection.spec.pull_secret_name = os.environ.get("BROKER_IMAGE_PULL_SECRET_NAME") or None


def validate(injection: Parent[InjectionSpec]) -> Iterator[FieldError]:
    spec = injection.spec
    if spec.objects is None and (obstacle := obstacle_to_reading(spec.system_namespace)):
        yield FieldError("spec.systemNamespace", obstacle)
    yield from check_objects(spec.objects or [], "spec.objects")
    for index, manifest in enumerate(spec.objects or []):
        if dig(manifest, "metadata", "namespace") not in (None, "", PLACEHOLDER):
            problem = "must be left out: the object goes into each selected namespace"
            yield FieldError(f"spec.objects[{index}].metadata.namespace", problem)
