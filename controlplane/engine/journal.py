"""What one pass did and found, collected in memory and stored when the pass ends."""

import secrets
import time
from typing import Any, Literal

from controlplane.clusters.references import ObjectRef
from controlplane.db import query
from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object
from controlplane.engine.models import Run
from controlplane.store.installation import identity
from controlplane.store.models import Record, Resource

Action = Literal[
    "created", "changed", "healed", "adopted", "replaced", "edited", "deleted", "kept", "released", "drifted"
]

_FOLD_EVENT = """
    INSERT INTO engine_event (resource_uid, cluster, "group", kind, namespace, name,
                              type, reason, message, source, digest, count)
    VALUES (%(resource_uid)s, %(cluster)s, %(group)s, %(kind)s, %(namespace)s, %(name)s,
            %(type)s, %(reason)s, %(message)s, %(source)s, %(digest)s, 1)
    ON CONFLICT (resource_uid, digest) DO UPDATE SET count = engine_event.count + 1, time = excluded.time
"""


def milliseconds_since(started: float) -> float:
    return round((time.monotonic() - started) * 1000, 1)


def subject_of(ref: ObjectRef) -> Object:
    subject = {"apiVersion": ref.type.api_version, "kind": ref.type.kind, "namespace": ref.namespace}
    return subject | {"name": ref.name} | ({"cluster": ref.cluster} if ref.cluster else {})


class Journal:
    def __init__(self) -> None:
        self.id = secrets.token_hex(8)
        self.redactor = Redactor()
        self.steps: list[Object] = []
        self.actions: list[Object] = []
        self.failures: list[tuple[ObjectRef, Exception]] = []
        self.events: list[tuple[str, str, str]] = []
        self._started = time.monotonic()

    def step(self, name: str, outcome: str, started: float | None = None, message: str = "") -> None:
        duration = milliseconds_since(started) if started else 0
        self.steps.append({"name": name, "outcome": outcome, "durationMs": duration, "message": message})

    def action(self, action: Action, ref: ObjectRef, step: str, why: str, **details: Any) -> None:
        """`why` follows the object's name. A plan shows the details `diff` and `unchecked`, a run `drift`."""
        entry = {"action": action, **subject_of(ref), "step": step, "message": f"{ref} {why}"}
        self.actions.append(entry | {name: value for name, value in details.items() if value})

    def event(self, reason: str, message: str, warning: bool = False) -> None:
        self.events.append(("Warning" if warning else "Normal", reason, message))

    def store_run(self, resource: Resource, triggers: list[str], outcome: str, message: str) -> None:
        Run.objects.create(
            **Record.about(resource),
            generation=resource.generation,
            log_id=self.id,
            found_drift=any("drift" in action for action in self.actions),
            triggers=triggers,
            outcome=outcome,
            message=message,
            duration_ms=milliseconds_since(self._started),
            steps=self.redacted(self.steps),
            actions=self.redacted(self.actions),
        )

    def store_events(self, resource: Resource, source: str) -> None:
        for event_type, reason, message in self.events:
            event = {"type": event_type, "reason": reason, "message": self.redactor.message(message)}
            query(
                _FOLD_EVENT,
                Record.about(resource) | event | {"source": source, "digest": identity().digest(event)},
            )

    def redacted(self, entries: list[Object]) -> list[Object]:
        return [entry | {"message": self.redactor.message(entry["message"])} for entry in entries]
