"""Our events in the form of Kubernetes' own, for `kubectl describe`, `get events` and `events`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from django.db.models import Case, QuerySet, TextField, Value, When
from django.db.models.functions import Cast
from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response

from api import lists, presentation, streams
from api.base import View
from api.discovery import EVENTS_API
from controlplane.db import query
from controlplane.documents.values import Object, timestamp
from controlplane.engine.models import Event
from controlplane.kinds.registry import installed
from controlplane.store.errors import Expired, NotFound
from controlplane.store.filters import Selection
from controlplane.store.paging import Pager

_FIELDS = {f"involvedObject.{field}": field for field in ("namespace", "kind", "name", "uid")} | {
    "involvedObject.apiVersion": "api_version",
    "metadata.namespace": "namespace",
    "type": "type",
    "reason": "reason",
}
POLL_SECONDS = 1
# An event has its time before its transaction commits, so each poll looks back this far.
_OVERLAP = timedelta(seconds=30)
_EPOCH, _TICK = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def _version_at(moment: datetime) -> int:
    return (moment - _EPOCH) // _TICK


def _latest_version() -> int:
    return _version_at(query("SELECT statement_timestamp()")[0][0])


def _document(event: Event) -> Object:
    provider = installed().get(event.group, event.kind)
    subject = {"kind": event.kind, "namespace": event.namespace, "name": event.name, "uid": str(event.resource_uid)}
    return {
        "kind": "Event",
        "metadata": {
            "name": f"{event.name}.{event.pk:x}",
            "namespace": event.namespace,
            "resourceVersion": str(_version_at(event.time)),
            "creationTimestamp": timestamp(event.first_time),
        },
        "involvedObject": subject | ({"apiVersion": provider.parent.api_version} if provider else {}),
        "type": event.type,
        "reason": event.reason,
        "message": event.message,
        "count": event.count,
        "firstTimestamp": timestamp(event.first_time),
        "lastTimestamp": timestamp(event.time),
        "source": {"component": event.source},
    }


def _named(rows: QuerySet[Event], name: str) -> Event:
    parts = re.fullmatch(r"(.+)\.([0-9a-f]{1,15})", name)
    if parts and (event := rows.filter(name=parts[1], pk=int(parts[2], 16)).first()):
        return event
    raise NotFound("There is no such event.")


class Events(View):
    api_version = "v1"
    renamed: Mapping[str, str] = {}
    read_parameters = ("fieldSelector", "limit", "continue", "includeObject", *streams.PARAMETERS)

    def get(self, request: Request, **route: str) -> HttpResponseBase:
        subject = self.renamed.get("involvedObject", "involvedObject")
        fields = {field.replace("involvedObject", subject): column for field, column in _FIELDS.items()}
        selected = Selection("", self.parameter("fieldSelector"), fields).as_filter()
        kinds = [provider.parent for provider in installed().all()]
        versions = (When(group=kind.group, kind=kind.name, then=Value(kind.api_version)) for kind in kinds)
        rows = Event.objects.alias(
            uid=Cast("resource_uid", TextField()), api_version=Case(*versions, default=Value(""))
        )
        rows = rows.filter(self.author.access.records(), selected)
        rows = rows.filter(cluster__in=clusters) if (clusters := self.clusters()) else rows
        rows = rows.filter(namespace=route["namespace"]) if "namespace" in route else rows
        if "name" in route:
            return Response(self.one(_named(rows, route["name"])))
        if self.flag("watch"):
            return _EventStream(self, rows).respond()
        return lists.answer(self, Pager(rows, {"pk": int}), self.present, _latest_version)

    def document(self, event: Event) -> Object:
        fields = {self.renamed.get(key, key): value for key, value in _document(event).items()}
        return {"apiVersion": self.api_version} | fields

    def one(self, event: Event) -> Object:
        return self.present([event], {}) if presentation.wants_table(self) else self.document(event)

    def present(self, events: Sequence[Event], metadata: Object) -> Object:
        if not presentation.wants_table(self):
            return {
                "apiVersion": self.api_version,
                "kind": "EventList",
                "metadata": metadata,
                "items": list(map(self.document, events)),
            }
        lines = [
            presentation.row(
                self,
                [presentation.age(e.time), e.type, e.reason, f"{e.kind.lower()}/{e.name}", e.message],
                self.document(e),
            )
            for e in events
        ]
        return presentation.table(["Last Seen", "Type", "Reason", "Object", "Message"], lines, metadata)


class GroupedEvents(Events):
    """The same in Kubernetes' later form, which is the only one that k9s reads."""

    api_version = EVENTS_API
    renamed = {
        "involvedObject": "regarding",
        "message": "note",
        "count": "deprecatedCount",
        "firstTimestamp": "deprecatedFirstTimestamp",
        "lastTimestamp": "deprecatedLastTimestamp",
        "source": "deprecatedSource",
    }


class _EventStream(streams.Stream):
    """A version is a time. An event that retention removes is not reported."""

    def __init__(self, view: Events, rows: QuerySet[Event]) -> None:
        super().__init__(view, view.api_version, "Event")
        self._one, self._rows = view.one, rows
        # The time of each recent event when the client last heard of it.
        self._known: dict[int, datetime] = {}

    def _start(self) -> Iterator[list[bytes]]:
        latest = _latest_version()
        if self._wants_present:
            self._version = latest
            yield from self._news(self._rows)
            return
        if self._version > latest:
            raise Expired("That resourceVersion is unknown; list again and watch from there.")
        self._version = self._version or latest
        self._known = dict(self._recent().filter(time__lte=self._time).values_list("pk", "time"))
        yield []

    def _follow(self) -> Iterator[list[bytes]]:
        for _ in self._polls(POLL_SECONDS):
            latest = _latest_version()
            yield from filter(None, self._news(self._recent()))
            self._version = latest
            self._known = {key: time for key, time in self._known.items() if time > self._time - _OVERLAP}

    @property
    def _time(self) -> datetime:
        return _EPOCH + self._version * _TICK

    def _recent(self) -> QuerySet[Event]:
        return self._rows.filter(time__gt=self._time - _OVERLAP)

    def _news(self, rows: QuerySet[Event]) -> Iterator[list[bytes]]:
        pager, is_initial = Pager(rows, {"time": datetime.fromisoformat, "pk": int}), rows is self._rows
        for events in pager.onwards(pager.page()):
            self._check_token(streams.BUSY_CHECK_SECONDS)
            news = [event for event in events if self._known.get(event.pk) != event.time]
            self._known |= {event.pk: event.time for event in news}
            yield [
                streams.line("ADDED" if is_initial or one.count == 1 else "MODIFIED", self._one(one)) for one in news
            ]
