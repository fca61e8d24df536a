"""Renders of one poll are stored together, and each still fails, waits or goes stale alone."""

import threading
import time
from uuid import uuid4

import pytest
from django.db import transaction

from controlplane import db
from controlplane.engine.sources import batches, looks, pollers, polls, saving
from controlplane.queue import subscriptions
from controlplane.store.models import Resource
from reconcilers.testing.waiting import eventually
from tests.sourced.support import data_of, from_git, manifests, next_poll, revisions_of
from tests.sourced.test_git import settings
from tests.support.objects import config_map

NAMES = [f"app-{number}" for number in range(6)]


def everyone(value):
    return {path: text for name in NAMES for path, text in settings(value, name, name).items()}


@pytest.fixture
def apps(harness, git, monkeypatch):
    """Yet to be rendered. However slow the machine, none is stored for having waited."""
    monkeypatch.setattr(batches, "LONGEST_WAIT_SECONDS", 60)
    git.commit(everyone("a"))
    return [harness.apply(from_git(git, name, name=name)) for name in NAMES]


def poll():
    polls.poll(*subscriptions.due_addresses(), uuid4())


def rendered():
    return sorted(name for (name,) in db.query("SELECT name FROM store_revision WHERE operation = 'render'"))


@pytest.mark.parametrize(
    ("limits", "sizes"), [({}, [6]), ({"MOST_RENDERS": 4}, [2, 4]), ({"MOST_BYTES": 10}, [1] * 6)], ids=str
)
def test_renders_share_a_transaction_up_to_the_limits(apps, monkeypatch, limits, sizes):
    for name, value in limits.items():
        monkeypatch.setattr(batches, name, value)
    hold_until_all_are_submitted(monkeypatch)
    poll()
    counts = db.query("SELECT count(*) FROM store_revision WHERE operation = 'render' GROUP BY xmin::text ORDER BY 1")
    assert ([count for (count,) in counts], rendered(), subscriptions.due_addresses()) == (sizes, NAMES, [])


def hold_until_all_are_submitted(monkeypatch):
    leaving, render, leave = threading.Event(), looks.render, batches.Batches.__exit__
    monkeypatch.setattr(looks, "render", lambda request: leaving.wait(60) and render(request))
    monkeypatch.setattr(batches.Batches, "__exit__", lambda *arguments: leaving.set() or leave(*arguments))


def test_a_render_that_cannot_be_saved_fails_alone(harness, git, apps):
    harness.settle()
    twice, broken = manifests(config_map("twice"), config_map("twice")), "kind: ["
    git.commit(everyone("b") | {"app-2/settings.yaml": twice, "app-4/settings.yaml": broken})
    next_poll(harness)
    assert "".join(data_of(harness, name)["mode"] for name in NAMES) == "bbabab"
    assert [len(revisions_of(app)) for app in apps] == [3, 3, 2, 3, 2, 3]
    messages = [harness.condition(app, "SourceReady")["message"] for app in apps]
    assert [name for name, message in zip(NAMES, messages, strict=True) if f"{name}/settings.yaml" in message] == [
        "app-2",
        "app-4",
    ]


def test_a_bundle_that_was_edited_meanwhile_is_left_out(harness, git, apps, monkeypatch):
    store = polls._store

    def edit_and_store(batch):
        harness.apply(from_git(git, "elsewhere", name="app-3"))
        store(batch)

    monkeypatch.setattr(polls, "_store", edit_and_store)
    poll()
    assert rendered() == [name for name in NAMES if name != "app-3"]


def test_a_locked_bundle_holds_up_no_other(apps, monkeypatch):
    hold_until_all_are_submitted(monkeypatch)
    with transaction.atomic():
        Resource.objects.select_for_update(no_key=True).get(name="app-0")
        pollers.start_due()
        eventually(lambda: rendered() == NAMES[1:], 10)
    eventually(lambda: rendered() == NAMES and not pollers._running, 10)


def test_a_render_that_hangs_keeps_no_finished_one_waiting(apps, monkeypatch):
    released, render = threading.Event(), looks.render
    monkeypatch.setattr(batches, "LONGEST_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(looks, "render", lambda one: (one.name != "app-0" or released.wait(60)) and render(one))
    pollers.start_due()
    try:
        eventually(lambda: rendered() == NAMES[1:], 10)
    finally:
        released.set()
        eventually(lambda: not pollers._running)
    assert rendered() == NAMES


def test_a_batch_that_fails_for_no_fault_of_a_render_is_logged_without_its_words(apps, monkeypatch):
    def fail_for_many(author, renderings):
        if len(renderings) > 1:
            raise KeyError("hunter2")
        return save(author, renderings)

    save, lines = saving._save, []
    monkeypatch.setattr(saving, "_save", fail_for_many)
    monkeypatch.setattr(saving.log, "warning", lambda *words, **fields: lines.append(str(fields)))
    hold_until_all_are_submitted(monkeypatch)
    poll()
    [line] = lines
    assert (rendered(), "KeyError" in line, "fail_for_many" in line, "KeyError: " in line) == (NAMES, True, True, False)


def test_a_change_is_stored_before_the_statuses_of_bundles_that_it_leaves_alone(harness, git, apps, monkeypatch):
    harness.settle()
    commit, noted, store = git.commit(settings("b", "app-0", "app-0")), [], polls._store

    def count_and_store(batch):
        noted.append(Resource.objects.filter(origin__commit=commit).count())
        store(batch)

    def render_slowly(request, render=looks.render):
        time.sleep(0.3)
        return render(request)

    monkeypatch.setattr(looks, "render", render_slowly)
    monkeypatch.setattr(polls, "_store", count_and_store)
    monkeypatch.setattr(polls, "HEAD_START_SECONDS", 60)
    next_poll(harness)
    assert (noted, Resource.objects.filter(origin__commit=commit).count()) == ([0], len(NAMES))
