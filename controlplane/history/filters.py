"""Narrowing the history by who and when. An index serves each filter in the timeline's own order."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from django.db.models import Q, Value
from django.db.models.functions import MD5
from django.db.models.lookups import Exact
from django.utils import timezone

from controlplane.documents.durations import seconds_in
from controlplane.store.errors import BadRequest

PARAMETERS = ("author", "token", "since", "until")
# In a URL, the + of a zone reads as a space unless it is escaped.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")


def narrowed(about: Mapping[str, Q], asked: Mapping[str, object]) -> dict[str, Q]:
    """Only revisions have an author or a token, so asking for one leaves out runs and events."""
    author, token, since, until = (str(asked.get(name, "")).strip() for name in PARAMETERS)
    who = Q(Exact(MD5("author"), MD5(Value(author)))) if author else Q()
    who &= Q(token=token) if token else Q()
    when = Q(time__gte=_moment("since", since, time.min)) if since else Q()
    when &= Q(time__lte=_moment("until", until, time.max)) if until else Q()
    return {name: matches & who & when for name, matches in about.items() if name == "revision" or not who}


def _moment(parameter: str, text: str, time_of_day: time) -> datetime:
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time_of_day, UTC)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", text))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    with suppress(ValueError):
        return timezone.now() - timedelta(seconds=seconds_in(text))
    raise BadRequest(f"{parameter} must be a time such as 2030-01-31T18:00:00Z, a date, or an age such as 36h.")
