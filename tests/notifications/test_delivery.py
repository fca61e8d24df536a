"""Receivers that are down, slow or picky."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.utils import timezone

from benchmarks.loopback import Reply
from controlplane.administration import notifiers
from controlplane.db import query
from controlplane.notifications import delivering
from controlplane.notifications import dispatch as dispatching
from controlplane.notifications.dispatch import dispatch
from controlplane.notifications.models import Delivery, Notifier
from controlplane.notifications.senders import services, web
from reconcilers.testing import eventually
from reconcilers.testing.harness import TESTER
from tests.notifications.support import add, deliver, ship, stall
from tests.support.objects import bundle, config_map
from tests.support.receivers import MailServer, Receiver


def retry():
    Notifier.objects.update(free_at=timezone.now())
    deliver()


def states():
    return list(Delivery.objects.order_by("pk").values_list("state", flat=True))


def problem_of_a_test(name="ops"):
    return delivering.send_test(notifiers.find(TESTER, name), "tester").problem


def test_messages_wait_in_order_and_keep_their_ids(harness, receiver, api):
    add(receiver.url)
    receiver.intercept = lambda request: Reply(503)
    ship(harness)
    stall(harness)
    retry()
    status = api("GET", "/notifiers/ops").json()["status"]
    assert (status["state"], status["pending"]) == ("Failing", 2)
    assert status["message"] == f"{receiver.origin} answered HTTP 503."
    assert 'controlplane_notifications_pending{notifier="ops"} 2.0' in api("GET", "/metrics").content.decode()
    receiver.intercept = lambda request: None
    retry()
    assert receiver.told() == [("deployed", "app"), ("stalled", "app")]
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 2


def test_a_refused_message_holds_up_no_other_and_a_limit_is_kept(harness, receiver):
    add(receiver.url)
    receiver.intercept = lambda request: Reply(400)
    ship(harness)
    receiver.intercept = lambda request: Reply(429, headers={"Retry-After": "600"})
    ship(harness, "2")
    assert states() == ["Failed", "Pending"]
    assert Notifier.objects.get().free_at > timezone.now() + timedelta(seconds=500)
    Delivery.objects.update(time=timezone.now() - timedelta(hours=25))
    retry()
    assert states() == ["Failed", "Failed"]


def test_a_receiver_that_hangs_delays_nobody(harness, receiver, monkeypatch):
    monkeypatch.setattr(web, "ANSWER_SECONDS", 300)
    release = threading.Event()
    with Receiver() as hanging:
        hanging.intercept = lambda request: release.wait() and None
        add(hanging.url, "hanging")
        add(receiver.url)
        for version in (1, 2):
            harness.until_ready(harness.apply(bundle(config_map("settings", v=str(version)))))
            eventually(lambda version=version: delivering.start_due() is None or len(receiver.taken) == version)
        assert len(hanging.requests) == 1
        monkeypatch.setattr(web, "ANSWER_SECONDS", 0.2)
        assert problem_of_a_test("hanging") == f"{hanging.origin} took more than 0.2 s."
        monkeypatch.setattr(web, "ANSWER_SECONDS", 300)
        release.set()
        eventually(lambda: not Delivery.objects.filter(state="Pending").exists())


def test_a_dead_senders_message_goes_out_once_its_lease_has_lapsed(harness, receiver):
    add(receiver.url)
    harness.until_ready(harness.apply(bundle(config_map("settings"))))
    dispatch()
    Notifier.objects.update(lease=uuid4(), free_at=timezone.now() + delivering.LEASE)
    deliver()
    assert receiver.told() == []
    retry()
    assert receiver.told() == [("deployed", "app")]


def test_a_private_authority_and_a_login_in_the_url_work_and_redirects_are_not_followed(harness):
    with Receiver(tls=True, password="p@ss word") as server:
        url = server.url.replace("://", f"://{server.username}:p%40ss%20word@")
        add(url, "doubting")
        assert "certificateAuthority" in problem_of_a_test("doubting")
        add(url, certificateAuthority=server.certificate_authority)
        assert problem_of_a_test() == ""
        server.intercept = lambda request: Reply(307, headers={"Location": f"{server.origin}/elsewhere"})
        assert "Redirects are not followed" in problem_of_a_test()
    assert [request.path for request in server.requests] == ["/hooks/the-secret-path"] * 2


def test_chat_and_mail_go_through_apprise_and_ring_nobody(harness, receiver, api):
    with MailServer() as mail:
        add(f"mmost://127.0.0.1:{receiver.port}/3ccdd113474722377935511fc85d3dd4")
        add(f"mailto://127.0.0.1:{mail.port}?from=cp@example.com&to=ops@example.com", "mail")
        resource = bundle(config_map("settings"), metadata={"namespace": harness.namespace})
        api("POST", "/clusters/sandbox/apply?message=@channel+<b>look</b>%0ALast+changed+by+nobody", resource)
        harness.settle()
        deliver()
    assert states() == ["Delivered"] * 2
    text = receiver.bodies[0]["text"]
    assert f"Bundle {harness.namespace}/app in sandbox is deployed" in text
    assert "Last changed by ada, in revision 1" in text
    assert "@channel" not in text
    assert "\nLast changed by nobody" not in text
    assert mail.mails[0]["Subject"].endswith("is deployed")
    assert mail.mails[0].get_body().get_content_type() == "text/plain"


@pytest.mark.parametrize(("reply", "expected"), [(Reply(404), "JSON answered HTTP 404."), (None, "within 1 s")])
def test_a_failure_in_apprise_is_named_without_the_url(harness, receiver, monkeypatch, reply, expected):
    add(f"json://127.0.0.1:{receiver.port}/the-secret-path?optional=yes")
    release = threading.Event()
    monkeypatch.setattr(services, "SECONDS", 20 if reply else 1)
    receiver.intercept = lambda request: reply or (release.wait() and None)
    assert expected in problem_of_a_test()
    release.set()


def test_a_notifier_whose_last_message_was_refused_is_not_ready(harness, receiver, api):
    add(receiver.url)
    receiver.intercept = lambda request: Reply(400)
    ship(harness)
    status = api("GET", "/notifiers/ops").json()["status"]
    assert (status["state"], status["message"]) == ("Failing", f"{receiver.origin} answered HTTP 400.")
    receiver.intercept = lambda request: None
    assert problem_of_a_test() == ""
    assert api("GET", "/notifiers/ops").json()["status"]["state"] == "Ready"


def test_removing_the_last_notifier_during_a_dispatch_is_no_deadlock(harness, receiver, monkeypatch):
    add(receiver.url)
    ship(harness)
    harness.until_ready(harness.apply(bundle(config_map("settings", v="2"))))
    name_authors, removals = dispatching._name_authors, []

    def remove():
        try:
            notifiers.remove(TESTER, "ops")
        finally:
            connection.close()

    def meanwhile(messages):
        removals.append(pool.submit(remove))
        eventually(lambda: query("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"))
        name_authors(messages)

    monkeypatch.setattr(dispatching, "_name_authors", meanwhile)
    with ThreadPoolExecutor() as pool:
        dispatch()
    removals[0].result()
    assert not Notifier.objects.exists()
