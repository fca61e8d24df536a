import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from django import template
from django.forms import BoundField
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.timesince import timesince

from controlplane.apply import drift
from controlplane.clusters.models import FLEET
from controlplane.dashboard.grouping import short_version
from controlplane.documents.values import timestamp
from controlplane.documents.wording import without_steps
from controlplane.documents.writing import to_yaml
from controlplane.engine.reconcile.results import DONE
from controlplane.history import entries
from controlplane.kinds.registry import installed
from controlplane.store import representation
from controlplane.store.models import Resource

register = template.Library()

SHORT_DIFF_FIELDS, SHORT_DIFF_CHARACTERS = 5, 1500

_TONES = {
    "good": "Ready Current Reachable Done True create Deleted Succeeded Passed Delivered",
    "busy": "Reconciling InProgress Waiting Running change adopt Progressing Soaking",
    "held": "Paused Terminating Blocked Warning replace Drift hook AwaitingApproval Unavailable Leaving",
    "bad": "Failing Failed Stalled NotFound Unreachable Unauthorized delete conflict error Halted Undone Refused",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}
_SPELLED = {"AwaitingApproval": "Awaiting approval"}
# So that no state is told by its colour alone.
_SIGNS = {
    "✓": "Ready Reachable Current",
    "↻": "Reconciling Progressing InProgress",
    "✕": "Stalled Failed Unreachable Unauthorized NotFound",
    "!": "Failing Refused",
    "‖": "Paused Unavailable",
    "↓": "Terminating Leaving",
    "○": "Pending",
}
_SIGN_OF = {word: sign for sign, words in _SIGNS.items() for word in words.split()}

register.filter("drift", drift.describe)
register.filter("short_version", short_version)


@register.filter
def summary(resource: Resource) -> str:
    return plainly(representation.summary(resource))


@register.filter
def plainly(message: str) -> str:
    """Without the engine's own words. They stay in the details, and nothing is decided by this."""
    message = without_steps(message).replace(DONE.message, "Everything is applied and healthy.")
    message = message.replace(" children are gone", " objects are gone")
    for kind in installed().internal_kinds():
        message = re.sub(rf"\b{kind} ([^\s/]+)/\S+", r"What it needs in the namespace \1", message)
    return message


@register.filter
def tone(word: str) -> str:
    return _TONE_OF.get(word, "plain")


@register.filter
def sign(state: str) -> str:
    return _SIGN_OF.get(state, "?")


@register.filter
def decided(details: dict[str, Any] | None) -> str:
    """What a decision was about, such as `wave prod, generation 7`, or whose change an owner saved."""
    if proposers := (details or {}).get("proposers"):
        return f"proposed by {' and '.join(proposers)}"
    return ", ".join(f"{key} {value}" for key, value in (details or {}).items())


@register.filter
def badge(word: str) -> SafeString:
    return format_html('<span class="cp-badge cp-{}">{}</span>', tone(word), _SPELLED.get(word, word))


@register.filter
def cluster_name(place: object) -> str:
    """Nothing for what belongs to no cluster."""
    return str(place) if place and str(place) != FLEET else ""


@register.filter
def moment(time: datetime | str | None) -> str:
    if not time:
        return ""
    exact = (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone(UTC)
    return format_html('<time datetime="{}">{}</time>', timestamp(exact), f"{exact:%Y-%m-%d %H:%M:%S} UTC")


@register.filter
def ago(time: datetime | str | None) -> str:
    """Such as `3 hours ago`, which is the same in every zone."""
    if not time:
        return ""
    exact = datetime.fromisoformat(time) if isinstance(time, str) else time
    words = f"{timesince(exact, depth=1)} ago" if timezone.now() - exact >= timedelta(minutes=1) else "just now"
    return format_html('<time datetime="{0}" title="{0}">{1}</time>', timestamp(exact), words)


@register.filter
def grouped(number: int) -> str:
    return f"{number:,}"


@register.filter
def as_text(value: Any) -> str:
    return value if isinstance(value, str) and value else to_yaml(value).removesuffix("...\n").rstrip("\n")


@register.filter
def operation(word: str) -> str:
    """A release's, as a noun."""
    return {"adopt": "adoption", "delete": "deletion"}.get(word, word)


@register.filter
def is_short(diff: list[Any]) -> bool:
    """A field can be a whole object, as in a source's first render."""
    return len(diff) <= SHORT_DIFF_FIELDS and len(str(diff)) <= SHORT_DIFF_CHARACTERS


@register.filter
def by_group(clusters: list[Any]) -> list[Any]:
    """Those of a planned wave, with the unchanged last."""
    return sorted(clusters, key=lambda cluster: (cluster["group"] is None, cluster["group"]))


@register.filter
def names(named: list[Any]) -> list[str]:
    return [one["name"] for one in named]


@register.filter
def entry_kind(entry: entries.Entry) -> str:
    return entries.position_of(entry)[1]


@register.filter
def any_in_use(fields: Iterable[BoundField]) -> bool:
    return any(field.value() or field.errors for field in fields)
