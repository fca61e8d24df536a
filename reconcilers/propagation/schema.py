"""The ConfigMapPropagation's spec and status, and where it may read."""

import os
from typing import Literal

from reconcilers import Context, DnsLabel, Labels, Model

API_VERSION = "configs.internal.knative.dev/v1alpha1"


class Selector(Model):
    match_labels: Labels = {}
    """Labels that an original must have. matchExpressions is not supported."""


class PropagationSpec(Model):
    original_namespace: DnsLabel
    """Where the originals are. The operator says which namespaces are allowed. It cannot change."""
    selector: Selector = Selector()
    """Which originals to copy; by default all. It cannot change."""


class CopyStatus(Model):
    name: str
    source: str
    operation: Literal["Copy", "Stop", "Delete"]
    ready: Literal["True", "False"]
    reason: str = ""
    resource_version_from_source: str = ""


class PropagationStatus(Model):
    copy_configmaps: list[CopyStatus] = []


Propagation = Context[PropagationSpec, PropagationStatus]


def obstacle_to_reading(namespace: str) -> str | None:
    setting = os.environ.get("PROPAGATION_SOURCE_NAMESPACES", "knative-eventing")
    allowed = [name.strip() for name in setting.split(",") if name.strip()]
    if namespace in allowed:
        return None
    return f"is not among the namespaces in PROPAGATION_SOURCE_NAMESPACES ({', '.join(allowed) or 'none'})"
