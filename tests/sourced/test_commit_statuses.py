"""Statuses on the commits of bundles, as GitHub and GitLab take them."""

from urllib.parse import urlsplit

import pytest

from controlplane.notifications.models import Notifier
from controlplane.notifications.senders import forges
from tests.notifications.support import add, deliver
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
