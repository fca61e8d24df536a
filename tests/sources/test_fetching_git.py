"""Refs, fetches and the cache, against `git http-backend`."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from controlplane.sources.access import Access
from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.fetching import cache, limits
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.programs import running
from tests.support.fetching import failure, own_cache  # noqa: F401
from tests.support.repositories import GitServer, Reply


@pytest.fixture
def server():
    with GitServer() as running_server:
        yield running_server


def look(server):
    return Fetcher(server.access_for)


def test_every_kind_of_ref_names_its_commit(server):
    first = server.commit({"a": "1"})
    server.tag("light")
    server.tag("v1", annotated=True)
    second = server.commit({"a": "2"})
    server.branch("v1")
    server.branch("team/main", first)
    server.git("update-ref", "refs/pull/1/head", first)
    expected = {"HEAD": second, "main": second, "refs/heads/v1": second, "v1": first, "refs/tags/v1": first}
    expected |= {"light": first, "team/main": first, "refs/pull/1/head": first, first.upper(): first}
    fetcher = look(server)
    assert {ref: fetcher.commit(server.url, ref) for ref in expected} == expected
    assert (server.polls, server.fetches) == (3, 0)


def test_a_wrong_url_or_ref_says_what_is_wrong(server):
    assert "is empty or has no default branch" in failure(look(server).commit, server.url, "HEAD")
    commit, fetcher = server.commit({"a": "1"}), look(server)
    assert failure(fetcher.commit, server.url, "master").endswith("has no branch or tag master. Its branches: main.")
    assert "needs its whole id" in failure(fetcher.commit, server.url, commit[:8])
    assert "NotFound: There is no Git repository at" in failure(fetcher.commit, f"{server.origin}/nope.git", "main")
    assert failure(fetcher.snapshot, server.url, "a" * 40) == f"NotFound: {server.url} has no such commit."
    assert "not a whole commit id" in failure(fetcher.snapshot, server.url, "--upload-pack=x")
    server.intercept = lambda request: Reply(503)
    assert failure(look(server).commit, server.url, "main") == f"FetchFailed: {server.url} answered HTTP 503."


def test_a_commit_is_fetched_once_and_then_needs_no_server(server):
    commit = server.commit({"a": "1"}, "Raise the limit\n\nBecause.", "Zoë Ops")
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: look(server).snapshot(server.url, commit).read("a"), range(4))) == {b"1"}
    assert server.fetches == 1
    server.stop()
    snapshot = look(server).snapshot(server.url, commit)
    assert (snapshot.author, snapshot.subject, snapshot.read("a")) == ("Zoë Ops", "Raise the limit", b"1")


def test_one_look_remembers_a_failure_and_checks_access_each_time(server):
    commit, fetcher = server.commit({"a": "1"}), look(server)
    server.stop()
    assert failure(fetcher.commit, server.url, "main") == f"FetchFailed: Could not connect to {server.url}."
    server.start()
    assert "Could not connect" in failure(fetcher.with_access(server.access_for).commit, server.url, "main")
    fetcher.snapshot(server.url, commit)

    def deny(url):
        raise SourceError(Reason.NOT_ALLOWED, "Not for you.")

    assert failure(fetcher.with_access(deny).snapshot, server.url, commit) == "NotAllowed: Not for you."
    assert "NotAllowed" in failure(fetcher.with_access(lambda url: Access()).snapshot, server.url, commit)


def test_a_new_commit_brings_only_the_difference_also_after_a_force_push(server, own_cache):  # noqa: F811
    first = server.commit({"large": os.urandom(300_000), "a": "1"})
    look(server).snapshot(server.url, first)
    for text in ("2", "rewritten"):
        server.branch("main", first)
        commit, fetcher = server.commit({"a": text}), look(server)
        assert fetcher.commit(server.url, "main") == commit
        assert fetcher.snapshot(server.url, commit).read("a") == text.encode()
    assert 300_000 < cache.size_of(own_cache) < 400_000
    assert server.fetches == 3


def test_two_hundred_bundles_share_five_runs_of_git(server, monkeypatch):
    server.commit({f"apps/{number}/web.yaml": f"n: {number}" for number in range(200)})
    fetcher, runs, run = look(server), [], running.run
    monkeypatch.setattr(running, "run", lambda *given, **more: runs.append(given[1][0]) or run(*given, **more))

    def read(number):
        view = fetcher.with_access(server.access_for)
        return view.snapshot(server.url, view.commit(server.url, "main")).read(f"apps/{number}/web.yaml")

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(read, range(200))) == [b"n: %d" % number for number in range(200)]
    assert runs == ["ls-remote", "fetch", "ls-tree", "cat-file", "cat-file"]


def test_an_old_commit_comes_from_a_server_that_refuses_ids(server):
    server.speaks_version_2 = False
    old, new = server.commit({"a": "1"}), server.commit({"a": "2"})
    assert [look(server).snapshot(server.url, commit).read("a") for commit in (new, old)] == [b"2", b"1"]
    assert "has no such commit" in failure(look(server).snapshot, server.url, "a" * 40)


def test_a_repository_with_sha256_ids(server):
    repository = server.repository("new", "--object-format=sha256")
    commit, fetcher = repository.commit({"a": "1"}), look(server)
    assert fetcher.commit(repository.url, "main") == commit
    assert fetcher.snapshot(repository.url, commit).read("a") == b"1"


def test_https_needs_the_authority_and_the_password():
    with GitServer(tls=True, password="open-sesame") as server:
        commit, url = server.commit({"a": "1"}), server.url.replace("127.0.0.1", "localhost")

        def fetch(**changes):
            return Fetcher(lambda url: replace(server.access, **changes)).snapshot(url, commit)

        assert fetch().read("a") == b"1"
        refused = f"AuthenticationFailed: {url} refused the credentials of the repository loopback."
        assert failure(lambda: fetch(password="wrong")) == refused
        assert "needs credentials" in failure(lambda: fetch(username="", password=""))
        assert "unknown authority" in failure(lambda: fetch(certificate_authority=""))


def test_the_cache_outlives_a_kill_and_damage(server, own_cache):  # noqa: F811
    look(server).snapshot(server.url, server.commit({"a": "1"}))
    [clone] = own_cache.glob("*/")
    commit = server.commit({"a": "2"})
    for name in ("shallow.lock", f"refs/fetched/{commit}.lock", "objects/pack/tmp_pack_x"):
        (clone / name).touch()
    snapshot = look(server).snapshot(server.url, commit)
    assert not list(clone.rglob("tmp_*"))
    for pack in clone.glob("objects/pack/*"):
        pack.unlink()
    assert "damaged" in failure(snapshot.read, "a")
    assert snapshot.read("a") == b"2"
    (clone / "shallow").write_text("damaged")
    commit = server.commit({"a": "3"})
    assert "damaged" in failure(look(server).snapshot, server.url, commit)
    assert look(server).snapshot(server.url, commit).read("a") == b"3"


def test_a_server_that_hangs_is_worth_another_try(server, monkeypatch):
    monkeypatch.setattr(limits, "ASK_SECONDS", 0.2)
    server.intercept = lambda request: time.sleep(2) or Reply(503)
    assert failure(look(server).commit, server.url, "main") == f"FetchFailed: {server.url} took more than 0.2 s."


def test_an_overgrown_clone_starts_again_under_a_snapshot_in_use(server, own_cache, monkeypatch):  # noqa: F811
    monkeypatch.setattr(limits, "MAX_CLONE_COMMITS", 2)
    snapshots = [look(server).snapshot(server.url, server.commit({"a": text})) for text in "123"]
    assert len(list(own_cache.rglob("*.pack"))) == 1
    assert snapshots[0].read("a") == b"1"


def test_the_sweep_keeps_what_is_recent_or_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CACHE_BYTES", 250)
    with cache.using(tmp_path / "busy"):
        for name, age in {"new": 1, "newish": 2, "surplus": 3, "idle": 10**7, "busy": 10**7}.items():
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "file").write_bytes(b"" if name == "idle" else b"x" * 100)
            os.utime(tmp_path / name, ((used := (tmp_path / name).stat().st_mtime - age), used))
        cache.sweep(tmp_path)
    assert {folder.name for folder in tmp_path.glob("*/")} == {"new", "newish", "busy"}
