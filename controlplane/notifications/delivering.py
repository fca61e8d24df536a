"""Sends each notifier's deliveries in order, on a thread of its own, so that no receiver holds up another."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

import structlog
from django.utils import timezone

from controlplane import clock, db
from controlplane.accounts.access import Access
from controlplane.documents.values import timestamp
from controlplane.engine.jobs import run_job
from controlplane.notifications.audience import Audience
from controlplane.notifications.dispatch import dispatch
from controlplane.notifications.messages import Event, Message, Subject
from controlplane.notifications.models import Delivery, DeliveryState, Notifier
from controlplane.notifications.senders import forges, services, webhooks
from controlplane.notifications.senders.errors import UndeliveredError

log = structlog.get_logger(__name__)

MOST_SENDERS = 32
# Longer than an attempt can take.
LEASE = timedelta(seconds=30)
GIVE_UP_AFTER = timedelta(hours=24)
# A short outage ends in a prompt delivery, and a long one costs few attempts.
QUICK_RETRIES, QUICK_SECONDS, SLOW_SECONDS = 40, 10, 120

_CLAIM = """
    UPDATE notifications_notifier SET lease = %(lease)s, free_at = now() + %(length)s WHERE id IN (
        SELECT id FROM notifications_notifier AS one WHERE free_at <= now()
            AND EXISTS (SELECT FROM notifications_delivery WHERE notifier_id = one.id AND state = 'Pending')
        ORDER BY free_at LIMIT %(most)s FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING id
"""
_KEEP = """
    UPDATE notifications_notifier SET lease = %(next)s, free_at = now() + %(length)s, failures = %(failures)s
    WHERE id = %(id)s AND lease = %(lease)s
"""
_senders: set[threading.Thread] = set()

Send = Callable[[Notifier, Message, str], None]


def start_due() -> list[threading.Thread]:
    """An attempt that is cut short is made again when its lease has lapsed."""
    dispatch()
    _senders.difference_update([thread for thread in list(_senders) if not thread.is_alive()])
    claim = {"lease": (lease := uuid4()), "length": LEASE, "most": MOST_SENDERS - len(_senders)}
    threads = [
        threading.Thread(target=run_job, args=[_drain, key, lease], name="notifier", daemon=True)
        for (key,) in db.query(_CLAIM, claim)
    ]
    for thread in threads:
        thread.start()
    _senders.update(threads)
    return threads


def _drain(key: int, lease: UUID) -> None:
    held = {"id": key, "lease": lease}
    with _sender() as send:
        # Read anew each time, so that an edit counts at once.
        while notifier := Notifier.objects.filter(**held).first():
            _give_up_on_old(notifier)
            delivery = notifier.deliveries.filter(state=DeliveryState.PENDING).order_by("pk").first()
            wait = _attempt(send, notifier, delivery) if delivery else 0
            if delivery and wait is None:
                db.query(_KEEP, held | {"next": lease, "length": LEASE, "failures": 0})
                continue
            failures = notifier.failures + 1 if delivery else 0
            backoff = min(2**failures // 2, QUICK_SECONDS) if failures < QUICK_RETRIES else SLOW_SECONDS
            length = timedelta(seconds=max(backoff, wait or 0))
            db.query(_KEEP, held | {"next": None, "length": length, "failures": failures})


def _give_up_on_old(notifier: Notifier) -> None:
    old = notifier.deliveries.filter(state=DeliveryState.PENDING, time__lt=timezone.now() - GIVE_UP_AFTER)
    if notifier.failures and (count := old.update(state=DeliveryState.FAILED, problem="It was not taken for a day.")):
        log.warning("notifications were given up", notifier=notifier.name, count=count)


def _attempt(send: Send, notifier: Notifier, delivery: Delivery) -> float | None:
    """None if the delivery is settled, and otherwise how long the receiver asks us to wait."""
    message = Message.from_document(delivery.message)
    delivery.state, delivery.problem, wait = DeliveryState.DELIVERED, "", None
    try:
        if message.subject.kind != "Notifier":
            audience = Audience(notifier, Access.as_it_is_now(notifier.authority))
            if not audience.may_hear(message.subject):
                raise UndeliveredError(f"{notifier.authority['name']} may no longer view it.", is_final=True)
            message.others = list(filter(audience.may_hear, message.others))
        db.release_connection()
        send(notifier, message, delivery.message_id)
    except UndeliveredError as error:
        delivery.state = DeliveryState.FAILED if error.is_final else DeliveryState.PENDING
        delivery.problem, wait = str(error), None if error.is_final else error.retry_after
        if not notifier.failures:
            log.warning("a notification was not delivered", notifier=notifier.name, why=delivery.problem)
    delivery.attempts, delivery.attempted_at = delivery.attempts + 1, timezone.now()
    outcome = db.values_of(delivery, ("state", "problem", "attempts", "attempted_at"))
    Delivery.objects.filter(pk=delivery.pk).update(**outcome)
    return wait


@contextmanager
def _sender() -> Iterator[Send]:
    with closing(services.Services()) as apprise:

        def send(notifier: Notifier, message: Message, message_id: str) -> None:
            if notifier.commit_status:
                forges.send(notifier, message)
            elif webhooks.takes(notifier.secrets.url):
                webhooks.send(notifier, message, message_id)
            else:
                apprise.send(notifier, message)

        yield send


def send_test(notifier: Notifier, asker: str) -> Delivery:
    """At once and only once, ahead of whatever waits. If it arrives, so may those."""
    subject = Subject(uid=str(uuid5(NAMESPACE_URL, notifier.name)), cluster="", kind="Notifier", name=notifier.name)
    message = Message(event=Event.TEST, time=timestamp(clock.now()), subject=subject, why=f"{asker} sent this test.")
    delivery = Delivery(notifier=notifier, message=message.to_document(), time=timezone.now(), **subject.columns)
    with _sender() as send:
        if _attempt(send, notifier, delivery) is not None:
            delivery.state = DeliveryState.FAILED
    if Notifier.objects.filter(pk=notifier.pk).exists():
        delivery.save()
    if delivery.state == DeliveryState.DELIVERED:
        hurry(notifier)
    return delivery


def hurry(notifier: Notifier) -> None:
    """Ends a backoff."""
    Notifier.objects.filter(pk=notifier.pk, lease=None).update(free_at=timezone.now(), failures=0)
