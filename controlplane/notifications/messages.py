"""What a notification says."""

from enum import StrEnum
from urllib.parse import quote

from django.conf import settings
from pydantic import ConfigDict

from controlplane.clusters.models import FLEET
from controlplane.documents.values import Object
from controlplane.kinds.schema import Model
from controlplane.store.models import describe

# With the other lines, it fits the 1,000 characters that some services take.
LONGEST_REASON = 500
LONGEST_LINE = 120


class Event(StrEnum):
    STALLED = "stalled"
    FAILING = "failing"
    RECOVERED = "recovered"
    DEPLOYED = "deployed"
    DRIFT = "drift"
    APPROVAL_WANTED = "approvalWanted"
    ROLLOUT_HALTED = "rolloutHalted"
    ROLLOUT_UNDONE = "rolloutUndone"
    CLUSTER_DOWN = "clusterDown"
    CLUSTER_UP = "clusterUp"
    # These two only set commit statuses.
    PROGRESSING = "progressing"
    SUPERSEDED = "superseded"
    TEST = "test"


FAILURES = (Event.STALLED, Event.FAILING, Event.ROLLOUT_HALTED, Event.ROLLOUT_UNDONE, Event.CLUSTER_DOWN)
SUCCESSES = (Event.RECOVERED, Event.DEPLOYED, Event.CLUSTER_UP)
_TITLES = {
    Event.STALLED: "{} is stalled",
    Event.FAILING: "{} is failing",
    Event.RECOVERED: "{} has recovered",
    Event.DEPLOYED: "{} is deployed",
    Event.DRIFT: "{} was changed in the cluster",
    Event.APPROVAL_WANTED: "{} waits for approval",
    Event.ROLLOUT_HALTED: "The rollout of {} has halted",
    Event.ROLLOUT_UNDONE: "The rollout of {} was undone",
    Event.CLUSTER_DOWN: "{} is down",
    Event.CLUSTER_UP: "{} is up again",
    Event.PROGRESSING: "{} is being deployed",
    Event.SUPERSEDED: "{} has moved on to a later change",
    Event.TEST: "{} works",
}


class Stored(Model):
    """Read back from JSON, where an enum is text."""

    model_config = ConfigDict(strict=False)


class Subject(Stored):
    """A resource or, without a group, a cluster or a notifier."""

    uid: str
    cluster: str
    group: str = ""
    kind: str
    namespace: str = ""
    name: str
    labels: dict[str, str] = {}
    owner: str | None = None

    def __str__(self) -> str:
        place = f" in {self.cluster}" if self.group and self.cluster != FLEET else ""
        return describe(self.kind, self.namespace, self.name) + place

    @property
    def page(self) -> str:
        path = f"resources/{self.uid}" if self.group else f"{self.kind.lower()}s/{quote(self.name)}"
        return f"{settings.URL}/admin/{path}/"

    @property
    def columns(self) -> Object:
        """Those of a record."""
        return self.model_dump(include={"cluster", "group", "kind", "namespace", "name"}) | {"resource_uid": self.uid}


class LastChange(Stored):
    revision: int
    author: str
    message: str
    time: str


class Message(Stored):
    event: Event
    # Events that it stands for as well, such as `deployed` when an edit ends a failure.
    also: list[Event] = []
    time: str
    subject: Subject
    generation: int | None = None
    reason: str = ""
    why: str = ""
    # The commit or chart version in force.
    version: str | None = None
    # The commit that it is about, which may be one that failed to render.
    commit: str | None = None
    repository: str | None = None
    # A commit that does not render has none, and the last one's author is not to blame for it.
    has_revision: bool = True
    last_change: LastChange | None = None
    # How many messages were left out since the last one.
    folded: int = 0
    is_flapping: bool = False
    is_for_commit_only: bool = False
    # The host of a source that could not be fetched, on that failure and on the recovery from it.
    outage: str | None = None
    # Those to which the same outage did the same.
    others: list[Subject] = []

    @property
    def title(self) -> str:
        return _TITLES[self.event].format(self.subject)

    @property
    def text(self) -> str:
        lines = [shortened(self.why, LONGEST_REASON)]
        if self.others:
            lines.append(shortened(f"The same goes for {len(self.others)} more with a source on {self.outage}."))
        if self.version:
            lines.append(f"Version: {self.version[:12] if self.version == self.commit else self.version}")
        if change := self.last_change:
            said = f": {change.message}" if change.message else ""
            lines.append(shortened(f"Last changed by {change.author}, in revision {change.revision}{said}"))
        if self.is_flapping:
            lines.append("It is flapping, so the next message waits until it has settled.")
        if self.folded:
            lines.append(f"This stands for {self.folded} more since the last message.")
        return "\n".join(filter(None, [*lines, self.subject.page]))

    def payload(self) -> Object:
        """In the shape that Standard Webhooks recommend."""
        data = self.to_document()
        subject, *others = (
            {key: value for key, value in one.items() if value and value != FLEET}
            for one in (data["subject"], *data["others"])
        )
        told = ("generation", "reason", "version", "commit", "lastChange", "folded")
        words = {"title": self.title, "message": self.why, "url": self.subject.page, "flapping": self.is_flapping}
        details = {key: data[key] for key in told if key in data} | ({"others": others} if others else {})
        return {"type": self.event.value, "timestamp": self.time, "data": words | {"subject": subject} | details}


def shortened(text: str, most: int = LONGEST_LINE) -> str:
    """On one line, so that nobody's words can pass for a line of ours."""
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"
