"""Which namespaces are selected, what becomes of the others, and each one's status."""

from reconcilers import Child, Object, ObjectType
from reconcilers.injection.schema import Injection, NamespaceStatus

NAMESPACE = ObjectType("v1", "Namespace")


def _alive(injection: Injection, selector: str) -> dict[str, None]:
    found = (live["metadata"] for live in injection.find(NAMESPACE, selector))
    return dict.fromkeys(metadata["name"] for metadata in found if "deletionTimestamp" not in metadata)


def _selected(injection: Injection) -> dict[str, None]:
    return _alive(injection, injection.spec.namespace_selector.as_query())


def _existing(injection: Injection) -> dict[str, None]:
    return _alive(injection, "")


def begin(injection: Injection) -> list[str]:
    names, status = list(injection.once(_selected)), injection.status
    status.selected, status.injected, status.namespaces = len(names), 0, []
    return names


def _status(injection: Injection) -> NamespaceStatus:
    entries = injection.status.namespaces
    if not entries or entries[-1].name != injection.item:
        entries.append(NamespaceStatus(name=injection.item))
    return entries[-1]


def observe(injection: Injection, child: Child) -> None:
    if child.health == "Foreign":
        entry = _status(injection)
        entry.left_alone = [*(entry.left_alone or []), f"{child.ref.type.kind} {child.ref.name}"]


def is_in_place(injection: Injection, child: Child) -> bool:
    """Whether it becomes healthy is its own controller's business."""
    return child.health not in ("NotFound", "Terminating")


def report(injection: Injection, problem: str | None) -> None:
    entry = _status(injection)
    entry.ready, entry.message = problem is None, problem
    injection.status.injected += entry.ready


def reason_to_keep(injection: Injection, live: Object) -> str | None:
    if injection.spec.on_deselect == "Delete" or (
        not injection.deleting and injection.item in injection.once(_selected)
    ):
        return None
    # What was made for a namespace that is gone has nothing to stay for.
    return "onDeselect is Keep" if injection.item in injection.once(_existing) else None
