"""Reading a commit, whatever it holds."""

import pytest

from controlplane.sources.fetching import limits
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.programs import running
from tests.support.fetching import failure, own_cache  # noqa: F401
from tests.support.repositories import GitServer, Link, Submodule

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 9\n"


@pytest.fixture(scope="module")
def server():
    with GitServer() as running_server:
        yield running_server


@pytest.fixture
def repository(server):
    return server.repository()


@pytest.fixture
def commit(server, repository):
    return lambda files: Fetcher(server.access_for).snapshot(repository.url, repository.commit(files))


def exported(snapshot, paths, into):
    snapshot.export(paths, into)
    assert not any(path.is_symlink() for path in into.rglob("*"))
    return {str(path.relative_to(into)): path.read_bytes() for path in into.rglob("*") if path.is_file()}


def test_files_come_as_committed_and_links_are_followed(commit, tmp_path):
    odd = "app/new\nline\t\udcff é.yaml"
    snapshot = commit(
        {".gitattributes": "* export-ignore text eol=crlf", odd: "", "app/web.yaml": "a\n", "base/db.yaml": b"\0\xff"}
        | {"app/shared": Link("../base"), "app/db.yaml": Link("shared/../base/db.yaml"), "other/x": "x"}
    )
    assert snapshot.children("") == snapshot.children(".") == [".gitattributes", "app", "base", "other"]
    assert snapshot.children("app/shared/") == ["db.yaml"]
    paths = ("app/db.yaml", "app/shared", "nope", "app/web.yaml/x")
    assert [snapshot.is_file(path) for path in paths] == [True, False, False, False]
    assert [snapshot.is_folder(path) for path in paths] == [False, True, False, False]
    expected = {odd: b"", "app/web.yaml": b"a\n", "app/db.yaml": b"\0\xff", "app/shared/db.yaml": b"\0\xff"}
    assert snapshot.read_many(expected) == exported(snapshot, ["./app/"], tmp_path / "out") == expected
    assert len(exported(snapshot, ["."], tmp_path / "all")) == 7
    assert failure(snapshot.read, "app") == f"NotFound: There is no file app in commit {snapshot.commit[:7]}."
    assert "There is no folder ap? in" in failure(snapshot.children, "ap\0")


def test_what_cannot_be_used_is_an_error_only_when_it_is_used(commit, tmp_path):
    cases = {
        "absolute": (Link("/outside"), "The symlink absolute/it leads out of the repository."),
        "relative": (Link("../../outside"), "The symlink relative/it leads out of the repository."),
        "dangling": (Link("gone"), "The symlink dangling/it leads to gone, which is absent."),
        "overwritten": (Link("kind: ConfigMap\n" * 100), "holds more than 1,024 bytes."),
        "itself": (Link("it"), "is part of a loop."),
        "ancestor": (Link("."), "is part of a loop."),
        "submodule": (Submodule(), "submodule/it is a Git submodule"),
        "lfs": (POINTER, "lfs/it is stored in Git LFS"),
    }
    snapshot = commit({f"{name}/it": content for name, (content, _) in cases.items()} | {"fine/a": "1"})
    for name, (_, message) in cases.items():
        assert message in failure(snapshot.export, [name], tmp_path / "out")
    assert "is a Git submodule" in failure(snapshot.is_file, "submodule/it/kustomization.yaml")
    assert "leads out of the repository" in failure(snapshot.export, ["fine/../../x"], tmp_path / "out")
    assert len({snapshot.fingerprint([path]) for name in cases for path in (name, f"{name}/it")}) == 2 * len(cases)
    assert exported(snapshot, ["fine"], tmp_path / "out") == {"fine/a": b"1"}


def test_a_fingerprint_follows_what_the_paths_hold(commit, monkeypatch):
    first = commit({"app/a": "1", "app/shared": Link("../base"), "base/b": Link("../c"), "c": "1", "other": "1"})
    changes = [{"other": "2"}, {"c": "2"}, {"optional": ""}, {"app/a": None, "app/b": "1"}]
    snapshots = [first, *map(commit, changes)]
    monkeypatch.delattr(running, "run")
    prints = [snapshot.fingerprint(["app", "optional"]) for snapshot in snapshots]
    assert prints[0] == prints[1] == first.fingerprint(["optional", "app"])
    assert len(set(prints)) == 4
    assert len({snapshot.fingerprint(["."]) for snapshot in snapshots}) == 5


def test_links_that_fan_out_are_refused_at_the_limit(commit, tmp_path):
    files = {f"{level}/{name}": Link(f"../{level + 1}") for level in range(30) for name in "ab"}
    snapshot = commit(files | {"30/leaf": "x"})
    assert "more than the limit of 20,000 files" in failure(snapshot.export, ["0"], tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert snapshot.fingerprint(["0"]) != commit({"30/leaf": "y"}).fingerprint(["0"])


def test_limits_on_bytes_and_paths(commit, monkeypatch):
    snapshot = commit({"a": "x" * limits.MIB, "b": "x" * limits.MIB, "large": "x" * (limits.MIB + 1)})
    for name in ("MAX_FILE_BYTES", "MAX_USED_BYTES"):
        monkeypatch.setattr(limits, name, limits.MIB)
    assert len(snapshot.read("a")) == limits.MIB
    assert failure(snapshot.read, "large") == "LimitExceeded: large is larger than the limit of 1 MiB."
    assert "What the source reads is larger" in failure(snapshot.read_many, ["a", "b"])
    monkeypatch.setattr(limits, "MAX_PATHS", 3)
    assert "more than the limit of 3 files" in failure(commit, {"fourth": ""})


def test_a_tree_that_climbs_is_refused(server, repository):
    blob = repository.git("hash-object", "-w", "--stdin", given=b"x")
    inner = repository.git("mktree", given=f"100644 blob {blob}\tescaped\n".encode())
    tree = repository.git("mktree", given=f"040000 tree {inner}\t..\n".encode())
    commit = repository.git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit-tree", tree, "-m", "Climb")
    repository.branch("main", commit)
    assert "a path that cannot be used: .." in failure(Fetcher(server.access_for).snapshot, repository.url, commit)
