"""Everything that the author of a kind needs. docs/kinds.md teaches it."""

from controlplane.clock import now
from controlplane.clusters.errors import ClusterError, UnknownKind
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.durations import seconds_in
from controlplane.documents.names import as_label_value, as_object_name, as_service_name
from controlplane.documents.values import Object, dig, timestamp
from controlplane.health.checks import HealthCheck, HealthChecks
from controlplane.health.judging import health_of
from controlplane.kinds.autoscaling import scale_target
from controlplane.kinds.context import Child, Context, Parent
from controlplane.kinds.declarations import ANYTHING, RESOURCES, Action, Column, Kind, Needs, Owns, Simulator, Watches
from controlplane.kinds.embedded import check_objects, secrets_among
from controlplane.kinds.hooks import hook_of, idle_hook, wave_of
from controlplane.kinds.intents import Apply, Delete, Edit, Intent
from controlplane.kinds.predicates import (
    Predicate,
    annotation_added,
    annotation_removed,
    annotations_changed,
    any_change,
    generation_changed,
    labels_changed,
)
from controlplane.kinds.provider import Provider, Step
from controlplane.kinds.releases import HOOK_ACTIONS, Staged
from controlplane.kinds.schema import (
    Counted,
    DnsLabel,
    DnsSubdomain,
    Duration,
    FieldPath,
    LabelKey,
    Labels,
    LabelSelector,
    Model,
    NoStatus,
    PruneLimit,
)
from controlplane.kinds.signals import FieldError, Stall, Wait
from controlplane.kinds.source import Source, SourceStatus, secret_values_in

__all__ = [
    "ANYTHING",
    "HOOK_ACTIONS",
    "RESOURCES",
    "Action",
    "Apply",
    "Child",
    "ClusterError",
    "Column",
    "Context",
    "Counted",
    "Delete",
    "DnsLabel",
    "DnsSubdomain",
    "Duration",
    "Edit",
    "FieldError",
    "FieldPath",
    "HealthCheck",
    "HealthChecks",
    "Intent",
    "Kind",
    "LabelKey",
    "LabelSelector",
    "Labels",
    "Model",
    "Needs",
    "NoStatus",
    "Object",
    "ObjectRef",
    "ObjectType",
    "Owns",
    "Parent",
    "Predicate",
    "Provider",
    "PruneLimit",
    "Simulator",
    "Source",
    "SourceStatus",
    "Staged",
    "Stall",
    "Step",
    "UnknownKind",
    "Wait",
    "Watches",
    "annotation_added",
    "annotation_removed",
    "annotations_changed",
    "any_change",
    "as_label_value",
    "as_object_name",
    "as_service_name",
    "check_objects",
    "dig",
    "generation_changed",
    "health_of",
    "hook_of",
    "idle_hook",
    "labels_changed",
    "now",
    "scale_target",
    "seconds_in",
    "secret_values_in",
    "secrets_among",
    "timestamp",
    "wave_of",
]
