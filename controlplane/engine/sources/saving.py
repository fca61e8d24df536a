"""Stores what looks found. One that began before the resource's origin last changed stores nothing."""

import re
import traceback
from collections.abc import Sequence
from dataclasses import replace

import structlog
from django.db import InterfaceError, OperationalError, transaction

from controlplane import db
from controlplane.accounts.access import SUPERUSER
from controlplane.engine.sources.looks import BaseLook, Look, Rendering
from controlplane.queue import marking, subscriptions
from controlplane.queue.marking import Trigger
from controlplane.sources.errors import Reason, SourceError
from controlplane.store import rows, sealing
from controlplane.store.admission import Provenance
from controlplane.store.errors import Invalid, Refusal
from controlplane.store.models import Resource
from controlplane.store.origins import Obstacle, Origin
from controlplane.store.raw_manifests import placed_in
from controlplane.store.revisions import ENGINE, Author
from controlplane.store.targets import Target
from controlplane.store.writes import Changes, Saved, changes

log = structlog.get_logger(__name__)


def save(look: Look, rendering: Rendering) -> bool:
    """Objects that differ make a revision. False if the look is out of date."""
    with changes(_author(look, rendering.origin)) as batch:
        resource = rows.lock_named(Target.of(look.resource))
        if not (resource and _is_as_found(resource, look)):
            return False
        if into(batch, resource, look, rendering).result == "unchanged":
            batch.finish()
            _update([(resource, rendering.origin)])
    return True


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
        resource = rows.lock_named(Target.of(look.resource))
        if not (resource and _is_as_found(resource, look)):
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
    news = {look.resource.pk: (look, origin) for look, origin in found if origin != look.stored}
    if not news:
        return set()
    with transaction.atomic():
        # Only a lone one waits, which rules out deadlock.
        locking = f"uid = ANY(%(ids)s) FOR NO KEY UPDATE {'SKIP LOCKED' if len(news) > 1 else ''}"
        latest = db.fetch(Resource, locking, {"ids": list(news)}, ("spec", "memory", "last_pass"))
        done = [(row, *news.pop(row.pk)) for row in latest if _is_as_found(row, news[row.pk][0])]
        for _, look, origin in sorted(done, key=lambda one: one[0].pk):
            _readdress(look, origin)
        _update([(row, origin) for row, _, origin in done])
    for _, look, origin in done:
        look.stored = origin
    return {look for look, _ in news.values()}


def _is_as_found(resource: Resource, look: BaseLook) -> bool:
    return resource.pk == look.resource.pk and not resource.deleted_at and Origin.of(resource) == look.stored


def _update(changed: Sequence[tuple[Resource, Origin]]) -> None:
    db.update(Resource, [{"uid": resource.pk, "origin": origin.to_document()} for resource, origin in changed])
    marking.mark_due([resource.pk for resource, _ in changed], Trigger.SOURCE)
