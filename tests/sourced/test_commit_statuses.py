"""Statuses on the commits of bundles, as GitHub and GitLab take them."""

from urllib.parse import urlsplit

import pytest

from controlplane.notifications.models import Notifier
from controlplane.notifications.senders import forges
from tests.notifications.support import FLAWED, add, deliver
from tests.sourced.support import from_git, manifests, next_poll
from tests.support.objects import workload
from tests.support.receivers import Receiver


@pytest.mark.parametrize(
    ("forge", "route", "states"),
    [
        ("GitHub", "/api/v3/repos", ["pending", "success", "failure"]),
        ("GitLab", "/api/v4/projects", ["running", "success", "failed"]),
    ],
)
def test_a_commit_is_pending_then_good_and_one_that_does_not_render_fails(harness, git, forge, route, states):
    with Receiver() as server:
        add(server.origin, commitStatus=forge, secret="the-token")
        good = git.commit({"deploy/web.yaml": manifests(workload("web"))})
        harness.until_ready(harness.apply(from_git(git)))
        bad = git.commit({"deploy/web.yaml": "kind: [🐛" + "x" * 200})
        next_poll(harness)
        deliver()
        harness.advance(21)
        deliver()
    project = urlsplit(git.url).path.removesuffix(".git")
    assert [request.path for request in server.taken] == [f"{route}{project}/statuses/{c}" for c in (good, good, bad)]
    assert [body["state"] for body in server.bodies] == states
    assert server.taken[0].headers["authorization"] == "Bearer the-token"
    failure = server.bodies[-1]
    assert failure["context" if forge == "GitHub" else "name"] == f"controlplane/sandbox/{harness.namespace}/app"
    assert "web.yaml" in failure["description"]
    assert len(failure["description"].encode("utf-16-le")) <= 280


@pytest.mark.parametrize(
    ("forge", "url", "repository", "expected"),
    [
        ("GitHub", "https://github.com/", "git@github.com:shop/web.git", "https://api.github.com/repos/shop/web"),
        ("GitHub", "https://api.github.com", "https://GitHub.com/shop/web", "https://api.github.com/repos/shop/web"),
        ("GitHub", "https://git.example/api/v3/", "https://git.example/a/b", "https://git.example/api/v3/repos/a/b"),
        (
            "GitLab",
            "https://x.example/lab",
            "https://x.example/lab/a/b/c",
            "https://x.example/lab/api/v4/projects/a%2Fb%2Fc",
        ),
        ("GitHub", "https://github.com", "https://git.example/shop/web", None),
    ],
)
def test_where_a_repositorys_statuses_go(forge, url, repository, expected):
    notifier = Notifier(commit_status=forge, receiver=forges.site_of(url))
    assert forges.project_url(notifier, repository) == expected


def test_a_commit_that_is_under_way_when_its_bundle_is_deleted_does_not_stay_pending(harness, git):
    with Receiver() as server:
        add(server.origin, commitStatus="GitHub", secret="the-token")
        git.commit({"deploy/web.yaml": manifests(workload("web"))})
        app = harness.apply(from_git(git))
        harness.until(lambda: "0 of 1" in harness.condition(app).get("message", ""))
        harness.act("delete", app)
        harness.until(lambda: harness.get(app) is None)
        deliver()
    assert [body["state"] for body in server.bodies] == ["pending", "error"]


def test_a_fix_that_does_not_render_is_not_blamed_on_what_it_was_to_fix(harness, git):
    with Receiver() as server:
        add(server.origin, commitStatus="GitHub", secret="the-token")
        git.commit({"deploy/web.yaml": manifests(FLAWED)})
        app = harness.apply(from_git(git))
        harness.until(lambda: harness.condition(app, "Stalled").get("status") == "True")
        typo = git.commit({"deploy/web.yaml": "kind: ["})
        next_poll(harness)
        deliver()
    assert server.taken[-1].path.endswith(typo)
    assert "web.yaml" in server.bodies[-1]["description"]


def test_a_commit_that_does_not_render_is_not_put_down_to_the_author_of_the_one_before(harness, git):
    with Receiver() as server:
        add(server.url)
        git.commit({"deploy/web.yaml": manifests(workload("web"))}, author="Ann")
        harness.until_ready(harness.apply(from_git(git)))
        git.commit({"deploy/web.yaml": "kind: ["}, author="Bob")
        next_poll(harness)
        deliver()
        harness.advance(21)
        deliver()
    assert [(body["type"], "Ann" in str(body)) for body in server.bodies] == [("deployed", True), ("failing", False)]
