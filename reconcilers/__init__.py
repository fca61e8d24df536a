"""Everything that the author of a kind needs. docs/kinds.md teaches it."""

from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.documents.names import as_label_value, as_service_name
from controlplane.documents.values import Object
from controlplane.kinds.context import Child, Context, Parent
from controlplane.kinds.provider import Column, Kind, Owns, Provider, Step
from controlplane.kinds.schema import DnsLabel, DnsSubdomain, Labels, LabelSelector, Model, NoStatus
from controlplane.kinds.signals import FieldError, Stall, Wait

__all__ = [
    "Child",
    "Column",
    "Context",
    "DnsLabel",
    "DnsSubdomain",
    "FieldError",
    "Kind",
    "LabelSelector",
    "Labels",
    "Model",
    "NoStatus",
    "Object",
    "ObjectRef",
    "ObjectType",
    "Owns",
    "Parent",
    "Provider",
    "Stall",
    "Step",
    "Wait",
    "as_label_value",
    "as_service_name",
]
