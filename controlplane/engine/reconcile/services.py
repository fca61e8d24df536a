"""Builds the Context that steps are handed, and answers its calls."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from django.db import transaction
from pydantic import ValidationError

from controlplane.apply.changes import Note, Notice
from controlplane.clusters.references import ObjectRef, ObjectType
from controlplane.db import release_connection
from controlplane.documents.values import Object, clone
from controlplane.engine.inventory import ownership
from controlplane.engine.models import InventoryItem
from controlplane.engine.reconcile.change_sets import OwnCondition, Record, Timer
from controlplane.engine.reconcile.clusters import Clusters
from controlplane.engine.reconcile.one_shots import TrackedAnnotations
from controlplane.engine.reconcile.subjects import Subject
from controlplane.engine.reconcile.waits import WaitRecord, kind_memory
from controlplane.engine.writers import Withheld
from controlplane.kinds.context import Context
from controlplane.kinds.provider import ENGINE_STATUS_FIELDS
from controlplane.queue import backlog
from controlplane.queue.leases import Lease
from controlplane.store.installation import identity
from controlplane.store.models import Resource


def kind_status(resource: Resource) -> Object:
    return {key: value for key, value in resource.status.items() if key not in ENGINE_STATUS_FIELDS}


def context_for(
    subject: Subject, clusters: Clusters, annotations: TrackedAnnotations, record: Record
) -> Context[Any, Any]:
    resource, kind, services = subject.resource, subject.provider.parent, Services(subject, clusters, record)
    try:
        status = kind.status.from_document(clone(kind_status(resource)))
    except ValidationError:
        status = kind.status()
    return Context(
        **vars(replace(subject.parent, annotations=annotations, _read=services.read)),
        uid=str(resource.uid),
        generation=resource.generation,
        deleting=resource.deleted_at is not None,
        status=status,
        finalizers=list(resource.finalizers),
        memory=clone(kind_memory(resource.memory)),
        only=subject.only,
        _services=services,
    )


def timer_for(seconds: float) -> Timer:
    if math.isnan(seconds):
        raise ValueError("a delay must be a number of seconds")
    return Timer(seconds)


def _require_text(*values: object) -> None:
    """In the hook's own call, so that the error is its step's."""
    if not all(isinstance(value, str) for value in values):
        raise TypeError("a reason or a message must be text")


@contextmanager
def _then_release_connection() -> Iterator[None]:
    """The hook that called may go on to hang, and must not hold one of the process's few connections then."""
    try:
        yield
    finally:
        release_connection()


class Services:
    def __init__(self, subject: Subject, clusters: Clusters, record: Record) -> None:
        self._subject = subject
        self._clusters = clusters
        self._record = record

    def _placed(self, ref: ObjectRef) -> ObjectRef:
        return ref if self._clusters.is_namespaced(ref) else replace(ref, namespace="")

    @_then_release_connection()
    def read(self, ref: ObjectRef) -> Object | None:
        if self._subject.provider.watched(ref.type):
            return self._clusters.read_and_follow(self._placed(ref))
        return self._clusters.read(ref)

    @_then_release_connection()
    def find(self, object_type: ObjectType, namespace: str, selector: str) -> list[Object]:
        subject, clusters = self._subject, self._clusters

        def listed() -> list[Object]:
            return [
                live for page in clusters.client().pages(object_type, namespace, selector) for live in page["items"]
            ]

        if subject.provider.watched(object_type):
            where = self._placed(ObjectRef(object_type, namespace, ""))
            found = subject.references.follow(clusters.reachable().pk, where, selector, listed)
        else:
            found = listed()
        return [clusters.seen(object_type, live) for live in found]

    @_then_release_connection()
    def read_owned(self, object_type: ObjectType) -> list[tuple[ObjectRef, Object]]:
        items = (item for item in self._subject.inventory.items() if item.type.group_kind == object_type.group_kind)
        found = [(item, self._clusters.read(item.ref)) for item in items if not item.is_stored]
        return [(item.ref, live) for item, live in found if live and ownership.is_ours(item, live)]

    @_then_release_connection()
    def is_being_applied(self, ref: ObjectRef) -> bool:
        resource = self._subject.resource
        place = {"group": ref.type.group, "kind": ref.type.kind, "namespace": ref.namespace, "name": ref.name}
        owners = InventoryItem.objects.filter(cluster=resource.cluster_id, **place).exclude(owner=resource.pk)
        return backlog.is_any_being_applied(list(owners.values_list("owner", flat=True)))

    @_then_release_connection()
    def server(self, cluster: str) -> str:
        return self._clusters.reachable(cluster).server

    def digest(self, value: Any) -> str:
        return identity().digest(["kind", value])

    @_then_release_connection()
    def checkpoint(self, memory: Object) -> None:
        resource, writer = self._subject.resource, self._subject.writer

        def store(lease: Lease) -> None:
            whole = WaitRecord.of(resource).within(memory)
            with transaction.atomic():
                Resource.objects.filter(pk=resource.pk).update(memory=whole)
                writer.fence()
            resource.memory = clone(whole)

        with suppress(Withheld):
            writer.permit("is yet to be remembered")
            writer.for_real(store, otherwise=None)

    def event(self, reason: str, message: str, warning: bool) -> None:
        _require_text(reason, message)
        self._record(Notice(reason, message, warning))

    def note(self, sentence: str) -> None:
        _require_text(sentence)
        self._record(Note(sentence))

    def set_condition(self, name: str, holds: bool, reason: str, message: str) -> None:
        _require_text(reason, message)
        if name not in self._subject.provider.parent.conditions:
            raise ValueError(f"the kind declares no condition {name}")
        self._record(OwnCondition(name, holds, reason, message))

    def call_again(self, seconds: float) -> None:
        self._record(timer_for(seconds))
