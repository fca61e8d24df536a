"""Kinds that exist only to exercise the engine."""

from typing import Any

from reconcilers import Kind, Model, ObjectType, Owns, Provider, Step
from tests.support import objects

WIDGET = ObjectType("test.example/v1", "Widget")
_OWNED = [objects.CONFIG_MAP, objects.SECRET, objects.CLAIM, objects.NAMESPACE, objects.CLUSTER_BINDING]


class WidgetSpec(Model):
    text: str = ""
    objects: list[dict[str, Any]] = []


class WidgetStatus(Model):
    note: str | None = None


def widget_provider(*steps, owns=(), **options):
    """Without steps, a Widget renders the objects in its spec."""
    return Provider(
        agent="widget-controller",
        parent=Kind(
            group="test.example",
            version="v1",
            name="Widget",
            plural="widgets",
            spec=WidgetSpec,
            status=WidgetStatus,
        ),
        owns=owns or [Owns(owned.api_version, owned.kind) for owned in _OWNED],
        steps=steps or [Step("objects", render=lambda widget: widget.spec.objects)],
        **{"reaches_cluster": True} | options,
    )


def widget(*children, name="one", metadata=None, text=""):
    return objects.make(WIDGET, name, metadata, spec={"objects": list(children), "text": text})
