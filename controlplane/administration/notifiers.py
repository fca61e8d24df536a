"""Adding, changing and removing notifiers. An admin may do so within their own grant."""

from collections.abc import Iterable
from contextlib import closing
from itertools import product
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Count, Min, OuterRef, Q, QuerySet, Subquery

from controlplane.accounts.access import SUPERUSER, Access, Scope
from controlplane.accounts.models import Role
from controlplane.administration import audit
from controlplane.administration.registries import Metadata, Registry, Saved
from controlplane.documents.values import Object, merge_patch, timestamp
from controlplane.kinds.schema import Model
from controlplane.kinds.signals import FieldError
from controlplane.notifications import delivering
from controlplane.notifications.messages import Message
from controlplane.notifications.models import Delivery, DeliveryState, Notifier, Secrets, Thread
from controlplane.notifications.senders import forges, services, web, webhooks
from controlplane.notifications.senders.errors import UndeliveredError
from controlplane.notifications.spec import NotifierSpec
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching.addresses import route_to
from controlplane.sources.urls import locate
from controlplane.store.errors import AlreadyExists, BadRequest, Conflict, Forbidden, Invalid, NotFound
from controlplane.store.models import Operation
from controlplane.store.revisions import Author
from controlplane.store.validation import parsed

_SETTINGS = ("events", "clusters", "namespaces", "commit_status", "certificate_authority", "selector")


class NotifierDocument(Model):
    api_version: str = audit.API_VERSION
    kind: str = "Notifier"
    metadata: Metadata
    spec: NotifierSpec
    status: Any = None


def _covers(access: Access, notifier: Notifier, role: Role = Role.ADMIN) -> bool:
    places = product(notifier.clusters or [""], notifier.namespaces or [""])
    return all(access.allows(Scope(role, *place)) for place in places)


def managed_by(author: Author) -> QuerySet[Notifier]:
    places = Notifier.objects.only("clusters", "namespaces")
    return Notifier.objects.filter(pk__in=[notifier.pk for notifier in places if _covers(author.access, notifier)])


def find(author: Author, name: str) -> Notifier:
    notifier = Notifier.objects.filter(name=name).first()
    if notifier is None or not _covers(author.access, notifier):
        raise NotFound(f"There is no notifier {name[:100]!r} that {author.name} may manage.")
    return notifier


def _content(notifier: Notifier) -> Object:
    given = {field: value for field in _SETTINGS if (value := getattr(notifier, field))}
    spec = NotifierSpec.model_validate(given).to_document()
    return {"apiVersion": audit.API_VERSION, "kind": "Notifier", "metadata": {"name": notifier.name}, "spec": spec}


def documents(listed: Iterable[Notifier]) -> list[Object]:
    notifiers = list(listed)
    pending = Delivery.objects.filter(notifier__in=notifiers, state=DeliveryState.PENDING).values("notifier")
    backlog = {row["notifier"]: row for row in pending.annotate(count=Count("pk"), first=Min("pk"), since=Min("time"))}
    firsts = Delivery.objects.filter(pk__in=[row["first"] for row in backlog.values()])
    # A message that was refused for good waits no longer, and still shows that something is wrong.
    newest = Delivery.objects.filter(notifier=OuterRef("pk")).order_by("-pk").values("problem")[:1]
    rows = Notifier.objects.filter(pk__in=[notifier.pk for notifier in notifiers])
    problems = dict(rows.values_list("pk", Subquery(newest))) | dict(firsts.values_list("notifier", "problem"))
    found = []
    for notifier, access in zip(notifiers, Access.as_they_are_now([one.authority for one in notifiers]), strict=True):
        waiting, problem, saver = backlog.get(notifier.pk), problems.get(notifier.pk) or "", notifier.authority["name"]
        status: Object = {"receiver": notifier.receiver, "state": "Failing" if problem else "Ready", "message": problem}
        if not _covers(access, notifier, Role.VIEW):
            why = f"{saver}, who saved it, may no longer view all that it covers. Save it again."
            status |= {"state": "Stalled", "message": why}
        status |= {"savedBy": saver, "pending": waiting["count"] if waiting else 0}
        status |= {"pendingSince": timestamp(waiting["since"])} if waiting else {}
        found.append(_content(notifier) | {"status": status})
    return found


def document(notifier: Notifier) -> Object:
    return documents([notifier])[0]


def deliveries_of(author: Author, notifier: Notifier) -> QuerySet[Delivery]:
    """Newest first. It may once have covered more than it does."""
    about_no_resource = Q(group="") & (Q(cluster="") | Q(cluster__in=author.access.clusters().values("name")))
    visible = author.access.records()
    return notifier.deliveries.filter(visible and (visible | about_no_resource)).order_by("-pk")


def delivery_document(delivery: Delivery) -> Object:
    outcome = {"state": delivery.state, "attempts": delivery.attempts, "problem": delivery.problem}
    attempted = {"attemptedAt": timestamp(delivery.attempted_at)} if delivery.attempted_at else {}
    return {"id": delivery.message_id} | Message.from_document(delivery.message).payload() | outcome | attempted


def add(author: Author, sent: Object) -> Saved:
    """With its signing key, if we made one."""
    notifier, key = _prepared(author, parsed(NotifierDocument, sent), None)
    with transaction.atomic():
        try:
            notifier.save()
        except IntegrityError:
            raise AlreadyExists(f"There is already a notifier called {notifier}.") from None
        audit.record(author, Operation.CREATE, notifier.pk, _content(notifier), f"To {notifier.receiver}")
    return Saved(notifier, key)


def change(author: Author, name: str, sent: Object, *, is_patch: bool = False) -> Saved:
    """From now on it hears what this author may view."""
    stored = find(author, name)
    wanted = parsed(NotifierDocument, merge_patch(_content(stored), sent) if is_patch else sent)
    if wanted.metadata.name != name:
        raise BadRequest("A notifier's name cannot change.")
    # Checking the URL may take seconds, and so holds no lock.
    notifier, key = _prepared(author, wanted, stored)
    before, after = stored.secrets, notifier.secrets
    notes = [f"{field} changed" for field in ("url", "secret") if getattr(before, field) != getattr(after, field)]
    if notes or (_content(notifier), notifier.authority) != (_content(stored), stored.authority):
        with transaction.atomic():
            _lock(stored)
            notifier.save(update_fields=[*_SETTINGS, "encrypted_secrets", "receiver", "is_trusted", "authority"])
            audit.record(author, Operation.UPDATE, notifier.pk, _content(notifier), ", ".join(notes))
            if _forge_of(notifier) != _forge_of(stored):
                waiting = notifier.deliveries.filter(state=DeliveryState.PENDING)
                waiting.update(state=DeliveryState.FAILED, problem="It was meant for the former receiver.")
    delivering.hurry(notifier)
    return Saved(notifier, key)


@transaction.atomic
def remove(author: Author, name: str) -> Object:
    """What it has yet to deliver goes with it."""
    _lock(notifier := find(author, name))
    removed = document(notifier)
    audit.record(author, Operation.DELETE, notifier.pk, removed)
    notifier.delete()
    if not Notifier.objects.exists():
        # Nothing is observed from here on, so what they remember would go stale.
        Thread.objects.all().delete()
    return removed


def _forge_of(notifier: Notifier) -> str:
    return notifier.commit_status and notifier.receiver


def _lock(stored: Notifier) -> None:
    """Each save encrypts anew, so that column tells whether another came between."""
    same = Notifier.objects.filter(pk=stored.pk, encrypted_secrets=stored.encrypted_secrets)
    if not same.select_for_update().exists():
        raise Conflict(f"The notifier {stored} was changed meanwhile. Try again.")


def _prepared(author: Author, wanted: NotifierDocument, stored: Notifier | None) -> tuple[Notifier, str]:
    spec, before = wanted.spec, stored.secrets if stored else Secrets()
    notifier = Notifier(
        pk=stored.pk if stored else None, name=wanted.metadata.name, **spec.model_dump(include=set(_SETTINGS))
    )
    notifier.commit_status, notifier.selector = spec.commit_status or "", spec.selector and spec.selector.to_document()
    if not _covers(author.access, notifier):
        raise Forbidden(
            f"{author.name} needs the role admin on all that the notifier covers: name its clusters and namespaces."
        )
    if not (url := spec.url or before.url):
        raise _invalid("url", "is required")
    if spec.commit_status and spec.events:
        raise _invalid("events", "must be empty: a commit's status follows every change")
    is_same = stored is not None and (url, notifier.commit_status) == (before.url, stored.commit_status)
    # A superuser vouches for a URL by giving it, not by changing a filter beside one that they cannot see.
    is_trusted = author.access.is_superuser and bool(spec.url)
    notifier.is_trusted = is_trusted or bool(stored and is_same and stored.is_trusted)
    notifier.receiver = _receiver(notifier, url)
    # A superuser's notifier is the installation's, and outlives their account.
    notifier.authority = {"name": author.name} | (
        SUPERUSER if author.access.is_superuser else author.access
    ).remembered()
    # A token goes only where it was meant to. A signing key is never sent at all.
    is_kept = is_same or not (spec.commit_status or (stored and stored.commit_status))
    secret, key = (before.secret if is_kept else "") if spec.secret is None else spec.secret, ""
    if spec.commit_status and not secret:
        raise _invalid("secret", "is required, also whenever the URL changes: a token that may set commit statuses")
    if not spec.commit_status and webhooks.takes(url):
        secret, key = (secret, "") if secret else (webhooks.new_key(),) * 2
        if not webhooks.is_key(secret):
            raise _invalid("secret", "must be at least 24 bytes in base64, as in whsec_…; leave it out to get one")
    elif not spec.commit_status and (spec.secret or spec.certificate_authority):
        raise _invalid("secret" if spec.secret else "certificateAuthority", "must be empty for an Apprise URL")
    notifier.set_secrets(Secrets(url, secret))
    return notifier, key


def _receiver(notifier: Notifier, url: str) -> str:
    """Checks the URL, and returns what may be shown of it."""
    try:
        if not (notifier.commit_status or webhooks.takes(url)):
            with closing(services.Services()) as apprise:
                return apprise.name_of(url, notifier.is_trusted)
        shown = forges.site_of(url) if notifier.commit_status else web.origin_of(url)
        if locate(shown).scheme not in ("http", "https") or set(shown) & set("?#"):
            raise ValueError
        route_to(shown, web.access_of(notifier))
    except UndeliveredError as error:
        raise _invalid("url", str(error)) from None
    except ValueError:
        raise _invalid("url", "must look like https://host/path, and for a forge hold no credentials") from None
    except SourceError as error:
        # A name that does not resolve now may do so later, and the rule is applied to every request.
        if error.reason == Reason.NOT_ALLOWED:
            raise _invalid("url", str(error)) from None
    return shown


def _invalid(field: str, message: str) -> Invalid:
    return Invalid("The notifier", [FieldError(f"spec.{field}", message)])


REGISTRY = Registry("notifier", NotifierDocument, managed_by, find, documents, add, change, remove)
