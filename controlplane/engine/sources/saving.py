"""Stores what looks found. One that began before the resource's origin last changed stores nothing."""

import re
import traceback
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import structlog
from django.db import InterfaceError, OperationalError, transaction

from controlplane import db
from controlplane.accounts.access import SUPERUSER
from controlplane.engine.sources.looks import BaseLook, Look, Rendering
from controlplane.queue import marking, subscriptions
from controlplane.queue.marking import Trigger
from controlplane.sources.errors import Reason, SourceError
from controlplane.store import sealing
from controlplane.store.admission import Provenance
from controlplane.store.errors import Invalid, Refusal
from controlplane.store.models import Resource
from controlplane.store.origins import Obstacle, Origin
from controlplane.store.raw_manifests import placed_in
from controlplane.store.revisions import ENGINE, Author
from controlplane.store.writes import Changes, Saved, changes

log = structlog.get_logger(__name__)
LookT = TypeVar("LookT", bound=BaseLook)


def save(look: Look, rendering: Rendering) -> bool:
    """Objects that differ make a revision. False if the look is out of date."""
    return bool(_save(_author(look, rendering.origin), {look: rendering}))


def save_together(renderings: Mapping[Look, Rendering]) -> set[Look]:
    """In one transaction for each author. Returns those that it saved; `save` tells what is wrong with another."""
    groups, saved = defaultdict[Author, dict[Look, Rendering]](dict), set[Look]()
    for look, rendering in renderings.items():
        groups[_author(look, rendering.origin)][look] = rendering
    for author, group in groups.items():
        if len(group) > 1:
            try:
                saved |= _save(author, group)
            except (SourceError, Refusal):
                continue
            except Exception as error:
                # Without its words, which may quote a secret value of any of them.
                where = "".join(traceback.format_tb(error.__traceback__))
                log.warning("renders are saved one by one", count=len(group), error=type(error).__name__, at=where)
    return saved


def _save(author: Author, renderings: Mapping[Look, Rendering]) -> set[Look]:
    with changes(author) as batch:
        locked, unchanged = _lock(renderings), []
        for look, resource in locked.items():
            if into(batch, resource, look, renderings[look]).result == "unchanged":
                unchanged.append((resource, renderings[look].origin))
        if unchanged:
            batch.finish(also_lock=[resource.pk for resource, _ in unchanged])
            _update(unchanged)
    return set(locked)


def _lock(looks: Collection[LookT], without: tuple[str, ...] = ()) -> dict[LookT, Resource]:
    """The resources that are still as their looks found them. Only a lone one waits, which rules out deadlock."""
    by_uid, locked = {look.resource.pk: look for look in looks}, {}
    locking = f"uid = ANY(%(ids)s) ORDER BY uid FOR NO KEY UPDATE {'SKIP LOCKED' if len(looks) > 1 else ''}"
    for resource in db.fetch(Resource, locking, {"ids": list(by_uid)}, without):
        look = by_uid[resource.pk]
        if not resource.deleted_at and Origin.of(resource) == look.stored:
            resource.cluster = look.resource.cluster
            locked[look] = resource
    return locked


def into(batch: Changes, resource: Resource, look: Look, rendering: Rendering) -> Saved:
    """Raises SourceError for objects that a bundle cannot hold."""
    documents, origin = rendering.rendered.documents, rendering.origin
    if not (documents or resource.spec.get("allowEmpty")):
        raise SourceError(Reason.RENDER_FAILED, "The source gives no objects. If that is meant, set spec.allowEmpty.")
    message = _message(look, origin)
    objects, provenance = [one.content for one in documents], Provenance(origin, rendering.rendered.secrets)
    try:
        return batch.render(resource, objects, provenance, message or f"Rendered {origin.shown.revision}")
    except Invalid as invalid:
        # A chart's faults are mostly one fault in many objects, whose numbers in `spec.objects` tell nobody anything.
        first, *others = placed_in(documents, invalid.causes)
        field = re.sub(r"^spec\.objects\[\d+]\.?", "", first.field)
        words = f"{field}: {first.message}" if field else first.message
        raise SourceError(Reason.RENDER_FAILED, f"{words}, and {len(others)} more" if others else words) from None
    except Refusal as refusal:
        raise SourceError(Reason.NOT_ALLOWED, str(refusal)) from None


def save_pins(look: BaseLook, origin: Origin) -> bool:
    """For pins that differ, which make a revision. False if the look is out of date."""
    with changes(_author(look, origin)) as batch:
        if not (resource := _lock([look]).get(look)):
            return False
        batch.pin(resource, origin, _message(look, origin) or f"Resolved {origin.shown.revision}")
        _readdress(look, origin)
    return True


def _readdress(look: BaseLook, origin: Origin) -> None:
    if origin.follows != look.stored.follows:
        subscriptions.readdress(look.resource.pk, [one.to_document() for one in origin.follows or ()])


def _is_new_commit(look: BaseLook, origin: Origin) -> bool:
    """Also one that another address had already."""
    moved = [pin for address, pin in (origin.pins or {}).items() if pin != (look.origin.pins or {}).get(address)]
    return bool(origin.commit) and (origin.commit != look.origin.commit or origin.commit in moved)


def _message(look: BaseLook, origin: Origin) -> str:
    return f"{origin.shown.subject} ({origin.commit[:12]})" if _is_new_commit(look, origin) else ""


def _author(look: BaseLook, origin: Origin) -> Author:
    """An edit of the source was authorised when it was saved. A push is nobody's whom we know."""
    author = replace(ENGINE, channel="source", access=ENGINE.access if look.origin.is_current else SUPERUSER)
    is_new_commit = origin.shown.author and _is_new_commit(look, origin)
    return replace(author, name=str(origin.shown.author), channel="git") if is_new_commit else author


def as_failure(look: BaseLook, error: Exception) -> SourceError:
    """Any other exception is our own fault, and may quote a secret value."""
    if isinstance(error, OperationalError | InterfaceError):
        raise error
    if isinstance(error, SourceError):
        return error
    redactor = sealing.secrets_of(look.resource, look.redactor)
    log.error("a look at a source raised", traceback=redactor.hide("".join(traceback.format_exception(error))))
    return SourceError(Reason.FETCH_FAILED, f"{type(error).__name__}: {error}")


def obstacle_for(look: BaseLook, error: SourceError) -> Obstacle:
    redactor = sealing.secrets_of(look.resource, look.redactor)
    message = redactor.message(look.in_context(error))
    return Obstacle(reason=error.reason.value, message=message, commit=look.commit_at_fault(error))


def note(found: Sequence[tuple[BaseLook, Origin]]) -> set[BaseLook]:
    """For origins that change while the objects stay. Returns the looks that were busy or out of date."""
    news = {look: origin for look, origin in found if origin != look.stored}
    if not news:
        return set()
    with transaction.atomic():
        locked = _lock(news, ("spec", "memory", "last_pass"))
        for look in locked:
            _readdress(look, news[look])
        _update([(resource, news[look]) for look, resource in locked.items()])
    for look in locked:
        look.stored = news[look]
    return news.keys() - locked.keys()


def _update(changed: Sequence[tuple[Resource, Origin]]) -> None:
    db.update(Resource, [{"uid": resource.pk, "origin": origin.to_document()} for resource, origin in changed])
    marking.mark_due([resource.pk for resource, _ in changed], Trigger.SOURCE)
