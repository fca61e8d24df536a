"""A Git server's outage is one message to each notifier, however many bundles it fails."""

from tests.notifications.support import add, deliver
from tests.sourced.support import from_git, next_poll
from tests.sourced.test_batches import NAMES, everyone
from tests.support.receivers import Receiver
from tests.support.repositories import Reply


def told(receiver):
    def names(data):
        return [one["name"] for one in (data["subject"], *data.get("others", []))]

    return [(body["type"], names(body["data"])) for body in receiver.bodies]


def test_it_and_its_end_are_told_once_of_the_bundles_that_each_notifier_hears(harness, git, monkeypatch):
    def poll_and_tell():
        next_poll(harness)
        deliver()
        harness.advance(31)
        harness.settle()
        deliver()

    git.commit(everyone("a"))
    for name in NAMES:
        harness.apply(from_git(git, name, name=name, metadata={"labels": {"app": name}}))
    harness.settle()
    with Receiver() as everything, Receiver() as one:
        add(everything.origin, events=["failing", "recovered"])
        add(one.origin, "one", events=["failing", "recovered"], selector={"matchLabels": {"app": "app-3"}})
        with monkeypatch.context() as outage:
            outage.setattr(git, "answer", lambda request: Reply(503))
            poll_and_tell()
        poll_and_tell()
    assert told(everything) == [("failing", NAMES), ("recovered", NAMES)]
    assert told(one) == [("failing", ["app-3"]), ("recovered", ["app-3"])]
