"""What lies below one of a resource's workloads, read from its cluster for each request and never stored."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar
from uuid import UUID

from django.http import HttpRequest, HttpResponse

from controlplane.accounts.models import Role
from controlplane.clusters.client import ClusterClient
from controlplane.clusters.errors import ApiError, ClusterError, Unreachable
from controlplane.clusters.references import ObjectRef
from controlplane.dashboard.pages import access_of, page, resource_or_404
from controlplane.db import release_connection
from controlplane.documents.redaction import Redactor
from controlplane.documents.values import Object, dig, storable
from controlplane.engine.models import InventoryItem
from controlplane.engine.watching.redactors import redactors_for
from controlplane.health import causes
from controlplane.health.judging import health_of
from controlplane.kinds.signals import Stall
from controlplane.store.admission import parent_of
from controlplane.store.authorisation import scope_of
from controlplane.store.errors import NotFound
from controlplane.store.models import Resource
from controlplane.store.targets import Target
from controlplane.workloads import secrets
from controlplane.workloads.descendants import WORKLOADS, Branch, branches_of, is_unready, last_seen, warnings_about

T = TypeVar("T")

READ_SECONDS = 4
MOST_BRANCHES, MOST_PODS, MOST_EVENTS, MOST_SECRETS = 5, 20, 5, 20
# Of the pods, those whose events are read, and those whose log is.
PODS_WITH_EVENTS, PODS_WITH_LOGS = 5, 2
LOG_LINES, LOG_BYTES = 50, 256 * 1024
# So that a slow cluster cannot take all of a web process's threads.
_readers = threading.BoundedSemaphore(4)
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def is_workload(child: Object) -> bool:
    kind = child["apiVersion"].rpartition("/")[0], child["kind"]
    return kind in WORKLOADS and bool(child["uid"]) and not child.get("stored")


def show(request: HttpRequest, uid: UUID, child: UUID) -> HttpResponse:
    resource = resource_or_404(request, uid)
    item = resource.inventory.filter(uid=str(child), is_stored=False).select_related("cluster").first()
    if item is None or item.type.group_kind not in WORKLOADS or resource.provider is None:
        raise NotFound("That is not one of this resource's workloads, or no longer.")
    may_edit = access_of(request).allows(scope_of(Target.of(resource), Role.EDIT))
    redactor, found, problems = redactors_for([resource.pk])[resource.pk], list[Object](), list[str]()
    try:
        reader = _Reader(_client_for(resource, item), redactor, may_edit, problems)
        release_connection()
        with _a_turn():
            found = reader.branches(item)
    except (ClusterError, Stall) as error:
        problems.append(f"The cluster could not be read: {error}")
    said = [redactor.message(problem) for problem in dict.fromkeys(problems)]
    return page(request, "workload", str(item), resource=resource, branches=found, problems=said, may_edit=may_edit)


def _client_for(resource: Resource, item: InventoryItem) -> ClusterClient:
    """With the rights that its passes have."""
    if item.cluster.is_down:
        raise Unreachable(item.cluster.health_message)
    provider = resource.provider
    user = provider.acts_as(parent_of(resource, provider)) if provider and provider.acts_as else ""
    return item.cluster.client().variant(user=user, read_seconds=READ_SECONDS)


@contextmanager
def _a_turn() -> Iterator[None]:
    if not _readers.acquire(timeout=1):
        raise ClusterError("too many workloads are being read at once; try again")
    try:
        yield
    finally:
        _readers.release()


class _Reader:
    def __init__(self, client: ClusterClient, redactor: Redactor, may_edit: bool, problems: list[str]) -> None:
        self._client, self._redactor, self._may_edit, self._problems = client, redactor, may_edit, problems
        self._events_left, self._logs_left = PODS_WITH_EVENTS, PODS_WITH_LOGS
        self._learnt: set[str] = set()

    def branches(self, item: InventoryItem) -> list[Object]:
        live = self._client.get(item.ref)
        if live is None or live["metadata"]["uid"] != item.uid:
            self._problems.append("It is no longer in the cluster.")
            return []
        found: list[Branch] = self._optional("Its pods", partial(branches_of, self._client, live), [])
        shown = [one for index, one in enumerate(found) if one.pods or index == 0][:MOST_BRANCHES]
        own = [] if any(one.owner is live for one in shown) else [Branch(live, [])]
        # Whoever opens a workload has its own row before them.
        return [self._branch(one) | {"is_own": one.owner is live} for one in own + shown]

    def _optional(self, what: str, read: Callable[[], T], otherwise: T) -> T:
        try:
            return read()
        except ApiError as error:
            lack = "This resource lacks the right, which `controlplane rbac` includes. " * error.is_about_rights
            self._problems.append(f"{what} cannot be shown. {lack}The cluster says: {error}")
            return otherwise

    def _branch(self, branch: Branch) -> Object:
        owner, pods = branch.owner, sorted(branch.pods, key=lambda pod: not is_unready(pod))
        shown = [self._pod(pod) for pod in pods[:MOST_PODS]]
        if owner["kind"] == "Pod":
            return {"pods": shown}
        about = {"kind": owner["kind"], "name": owner["metadata"]["name"], "health": health_of(owner)[0]}
        return about | {"events": self._shown(self._warnings(owner)), "pods": shown, "more": len(pods) - len(shown)}

    def _pod(self, pod: Object) -> Object:
        containers, events = [container for _, container in causes.containers_of(pod)], []
        restarts, logs = sum(container.get("restartCount", 0) for container in containers), list[Object]()
        if (is_unready(pod) or restarts) and self._events_left:
            self._events_left -= 1
            self._learn_secrets(pod)
            events = self._warnings(pod)
            if (
                self._may_edit
                and self._logs_left
                and (failing := next(filter(partial(_has_failed, pod), containers), None))
            ):
                self._logs_left -= 1
                logs = self._optional("The log", lambda: [self._log(pod, failing)], [])
        cause = causes.cause_of(pod, lambda: events) if is_unready(pod) else None
        return {
            "name": pod["metadata"]["name"],
            "health": health_of(pod)[0],
            "message": self._redactor.message(cause.text) if cause else "",
            "restarts": restarts,
            "events": self._shown(events),
            "logs": logs,
        }

    def _learn_secrets(self, pod: Object) -> None:
        """Those that it uses need not be the resource's own."""
        for name in secrets.used_by(pod)[:MOST_SECRETS] if self._may_edit else ():
            if name not in self._learnt:
                self._learnt.add(name)
                with suppress(ApiError):
                    secret = self._client.get(ObjectRef(secrets.SECRET, pod["metadata"]["namespace"], name))
                    self._redactor.learn(dig(secret, "data"))

    def _warnings(self, live: Object) -> list[Object]:
        return self._optional("Events", partial(warnings_about, self._client, live), [])

    def _shown(self, events: list[Object]) -> list[Object]:
        """An event may quote what a container printed, which is for those who may see its log."""
        shown: dict[tuple[str, str], Object] = {}
        for event in events:
            cause, reason = causes.cause_in(event), event.get("reason", "")
            is_whole = self._may_edit and reason != "FailedCreate"
            words = self._redactor.message(event.get("message", "") if is_whole else cause.text if cause else "")
            row = shown.setdefault((reason, words), {"reason": reason, "message": words, "time": last_seen(event)})
            row["count"] = row.get("count", 0) + (dig(event, "series", "count") or event.get("count") or 1)
        return list(shown.values())[:MOST_EVENTS]

    def _log(self, pod: Object, container: Object) -> Object:
        # While it waits to be restarted, the kubelet answers with its last run anyway.
        is_previous = dig(container, "state", "running") is not None and causes.failed_run(pod, container) is not None
        text = self._client.log(ObjectRef.of(pod), container["name"], LOG_LINES, LOG_BYTES, is_previous)
        masked = self._redactor.hide(storable(_COLOURS.sub("", text)))
        return {"container": container["name"], "is_previous": is_previous, "text": masked}


def _has_failed(pod: Object, container: Object) -> bool:
    """One that has never started has no log."""
    is_running = dig(container, "state", "running") is not None
    return causes.failed_run(pod, container) is not None or (is_running and not container.get("ready"))
