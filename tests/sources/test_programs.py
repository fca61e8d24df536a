"""Finding, confining and limiting programs. Python stands in for one that does whatever a repository wants."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from controlplane.sources.errors import Reason, SourceError
from controlplane.sources.programs import confinement, folders, landlock, locating, running
from controlplane.stack.notices import Notices
from tests.support.stack import polled

confined = pytest.mark.skipif(not confinement.is_available(), reason="needs Landlock")
# git runs an alias that starts with "!" in a shell, as its own child.
LINGER = ["-c", "alias.linger=!sleep 600 & echo $! > pid.new; mv pid.new pid; wait", "linger"]
PR_SET_CHILD_SUBREAPER = 36


@pytest.fixture
def folder(tmp_path, settings):
    settings.CACHE_DIR = str(tmp_path / "cache")
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def python(folder, monkeypatch):
    monkeypatch.setattr(locating, "path_of", lambda program: Path(sys.executable).resolve())
    return lambda code, **options: running.run("helm", ["-S", "-c", textwrap.dedent(code)], folder=folder, **options)


@pytest.fixture
def allowed(python):
    """Those of the statements that the kernel does not refuse."""

    def attempt(*statements, **options):
        code = f"""
            import os
            from socket import *
            for statement in {statements!r}:
                try:
                    exec(statement)
                    print(statement)
                except PermissionError:
                    pass
        """
        finished = python(code, **options)
        assert (finished.code, finished.stderr) == (0, "")
        return finished.stdout.decode().splitlines()

    return attempt


def refusal(call, *arguments, **options):
    with pytest.raises(SourceError) as raised:
        call(*arguments, **options)
    return raised.value.reason, str(raised.value)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_input_and_output_larger_than_a_pipe_pass_through(python, folder):
    echo = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer); sys.exit('sorry')"
    given = os.urandom(3_000_000)
    assert python(echo, given=given) == running.Finished(1, given, "sorry\n")
    assert python(echo, given=given, output=folder.parent / "out").stdout == b""
    assert (folder.parent / "out").read_bytes() == given
    assert python("pass", given=given).code == 0


def test_a_program_gets_none_of_our_environment(python, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "ours")
    finished = python("import os; print(*os.environ, os.environ['HOME'])", environment={"GIVEN": "1"})
    *names, home = finished.stdout.decode().split()
    assert "GIVEN" in names
    assert not {"VAULT_TOKEN", "DATABASE_URL", "CONTROLPLANE_ENCRYPTION_KEYS"} & set(names)
    assert (Path(home).parent, Path(home).exists()) == (folders.cache("scratch"), False)


@confined
@pytest.mark.parametrize("version", [1, 3, 4, 99])
def test_a_program_opens_only_the_files_that_it_was_given(allowed, folder, monkeypatch, version):
    version = min(version, landlock.version())
    monkeypatch.setattr(landlock, "version", lambda: version)
    for name in ("key", "shown", "cache/other/file", "lent/file"):
        (folder.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.parent / name).write_text("kept")
    (folder / "link").symlink_to("../key")
    granted = [
        "open('own', 'w')",
        "open('../shown')",
        "open('../lent/file', 'w')",
        "open(os.environ['HOME'] + '/a', 'w')",
    ]
    refused = [
        "open('../key')",
        "open('link')",
        "open('../cache/other/file')",
        "os.listdir('..')",
        f"open('/proc/{os.getpid()}/environ')",
        "open('../shown', 'w')",
        "open('../new', 'w')",
        "os.remove('../key')",
        "os.truncate('../key', 0)",
        "os.chmod('own', 0o700); os.execv('own', ['own'])",
    ]
    options = {"readable": [folder.parent / "shown"], "writable": [folder.parent / "lent"]}
    assert allowed(*granted, *refused, **options) == granted
    assert (folder.parent / "key").read_text() == "kept"


@confined
def test_a_program_reaches_only_its_tcp_ports(allowed, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with (
        socket.create_server(("127.0.0.1", 0)) as ours,
        socket.create_server(("127.0.0.1", 0)) as other,
        socket.create_server("unix", family=socket.AF_UNIX),
    ):
        connect = f"socket().connect({ours.getsockname()})"
        refused = [
            "socket(AF_INET, SOCK_DGRAM)",
            "socket(AF_UNIX).connect('unix')",
            "socketpair(AF_UNIX, SOCK_DGRAM)",
            "socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP)",
            "socket().listen()",
            f"socket().sendto(b'x', MSG_FASTOPEN, {other.getsockname()})",
            *([f"socket().connect({other.getsockname()})"] if landlock.version() >= 4 else []),
        ]
        assert allowed(connect, *refused, ports=[ours.getsockname()[1]]) == [connect]
        assert allowed("socket()", connect, *refused) == []


@confined
def test_a_program_stays_in_its_process_group_and_leaves_ours_alone(allowed):
    signals = [f"os.kill({os.getpid()}, 0)"] if landlock.version() >= 6 else []
    assert allowed("os.setsid()", "os.setpgid(0, 0)", *signals) == []


def test_threads_run_programs_at_once_and_stay_free_themselves(folder):
    def digest(number):
        finished = running.run("git", ["hash-object", "--stdin"], folder=folder, given=b"%d" % number)
        (folder.parent / str(number)).touch()
        socket.socket(type=socket.SOCK_DGRAM).close()
        return finished.stdout

    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(digest, range(24)))) == 24
    assert list(folders.cache("scratch").iterdir()) == []


def test_without_landlock_nothing_runs_unless_that_was_allowed(folder, settings, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    settings.ALLOW_UNCONFINED = False
    reason, message = refusal(running.run, "git", ["version"], folder=folder)
    assert (reason, "CONTROLPLANE_ALLOW_UNCONFINED" in message) == (Reason.PROGRAM_MISSING, True)
    settings.ALLOW_UNCONFINED = True
    assert running.run("git", ["version"], folder=folder).stdout.startswith(b"git version")


@confined
def test_the_time_limit_ends_helpers_too_and_leaves_no_zombie(folder, request):
    # Like a container's first process, this one now inherits orphans.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    request.addfinalizer(lambda: ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0))
    assert refusal(running.run, "git", LINGER, folder=folder, seconds=1) == (
        Reason.LIMIT_EXCEEDED,
        "git did not finish within 1 s.",
    )
    assert not psutil.pid_exists(int((folder / "pid").read_text()))


def test_a_program_dies_with_us(folder):
    code = f"from controlplane.sources.programs import running; running.run('git', {LINGER}, folder='.')"
    with subprocess.Popen([sys.executable, "-c", code], cwd=folder) as owner:
        polled((folder / "pid").exists)
        owner.send_signal(signal.SIGKILL)
    polled(lambda: is_gone(int((folder / "pid").read_text())))


@confined
def test_a_chart_that_takes_too_much_memory_is_stopped(folder, settings):
    settings.PROGRAM_MEMORY_MIB = 256
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: greedy, version: 1.0.0}")
    (folder / "templates/a.yaml").write_text('{{ repeat 1000000000 "x" }}')
    assert refusal(running.run, "helm", ["template", "."], folder=folder) == (
        Reason.LIMIT_EXCEEDED,
        "helm needed more than 256 MiB of memory.",
    )
    (folder / "templates/a.yaml").write_text('{{ fail "its own\\nfatal error: out of memory" }}')
    assert running.run("helm", ["template", "."], folder=folder).code == 1


def test_output_is_bounded(python, monkeypatch):
    monkeypatch.setattr(running, "MAX_OUTPUT_BYTES", running.MIB)
    assert refusal(python, "while True: print('x' * 9999)")[1] == "helm printed more than 1 MiB."
    said = python("import sys; sys.exit('first' + 'x' * 5_000_000 + 'last')").stderr
    assert (said[:5], said[-5:], len(said)) == ("first", "last\n", 64 * 1024)


def test_a_file_that_grows_too_large_is_named_as_the_cause(folder, monkeypatch):
    monkeypatch.setattr(running, "MAX_FILE_BYTES", running.MIB)
    running.run("git", ["init"], folder=folder)
    assert refusal(
        running.run, "git", ["hash-object", "-w", "--stdin"], folder=folder, given=os.urandom(2_000_000)
    ) == (
        Reason.LIMIT_EXCEEDED,
        "git wrote a file of more than 1 MiB.",
    )


@pytest.mark.parametrize(
    ("argument", "reason"),
    [("a\0b", Reason.RENDER_FAILED), ("\ud800", Reason.RENDER_FAILED), ("x" * 3_000_000, Reason.LIMIT_EXCEEDED)],
    ids=["NUL", "surrogate", "long"],
)
def test_an_argument_that_no_program_can_take_is_refused(folder, argument, reason):
    assert refusal(running.run, "git", [argument], folder=folder)[0] == reason


def test_a_program_on_path_must_be_there_and_new_enough(folder, settings, monkeypatch):
    settings.PROGRAMS_DIR = ""
    monkeypatch.setenv("PATH", str(folder))
    assert refusal(locating.path_of, "helm") == (
        Reason.PROGRAM_MISSING,
        "This source needs helm, which is not on the server's PATH.",
    )
    script(folder / "helm", "echo v3.19.0+g3d8990f")
    assert "needs helm 4.0 or later, and the one on the server's PATH is 3.19" in refusal(locating.path_of, "helm")[1]
    script(folder / "helm", "exit 1")
    assert "does not tell its version" in refusal(locating.path_of, "helm")[1]


@pytest.mark.parametrize("program", ["helm", "kustomize", "sops"])
def test_the_real_programs_are_accepted_on_path(folder, settings, monkeypatch, program):
    path = locating.path_of(program)
    settings.PROGRAMS_DIR = ""
    monkeypatch.setenv("PATH", str(path.parent))
    assert locating.path_of(program) == path


@confined
def test_a_shim_is_named_as_the_cause(folder, settings, monkeypatch):
    settings.PROGRAMS_DIR = ""
    script(folder.parent / "real", "echo v5.8.1")
    script(folder / "kustomize", f"exec {folder.parent / 'real'}")
    monkeypatch.setenv("PATH", str(folder))
    assert "not a wrapper or a shim" in refusal(running.run, "kustomize", ["version"], folder=folder)[1]


def test_an_installation_tells_its_progress_and_why_it_failed(folder, settings, monkeypatch):
    settings.PROGRAMS_DIR = str(folder)
    monkeypatch.setenv("CONTROLPLANE_CONDA_CHANNEL", (folder / "no-channel").as_uri())
    notices, told = Notices(Path(settings.CACHE_DIR) / locating.NOTICES), []
    token = locating.progress.set(told.append)
    try:
        assert locating.path_of("git") == Path(shutil.which("git"))
        reason, message = refusal(locating.path_of, "sops")
    finally:
        locating.progress.reset(token)
    assert (reason, str(folder) in message) == (Reason.PROGRAM_MISSING, False)
    assert told == ["Installing sops (first use only) …"]
    started, failed, *_ = notices.new_lines()
    assert (started, failed.startswith("Cannot install go-sops.")) == (
        f"Installing sops into {folder} (first use only) ...",
        True,
    )
    assert notices.new_lines() == []


def test_scratch_folders_are_private_and_those_of_a_crash_are_removed(folder):
    with folders.scratch() as in_use:
        abandoned, young = in_use.with_name("abandoned"), in_use.with_name("young")
        (abandoned / "decrypted").mkdir(parents=True)
        young.mkdir()
        for old in (in_use, abandoned):
            os.utime(old, (0, time.time() - 120))
        folders.sweep()
        assert set(in_use.parent.iterdir()) == {in_use, young}
        assert [path.stat().st_mode & 0o077 for path in (in_use, folders.cache("git"))] == [0, 0]
    assert not in_use.exists()


def test_a_cache_that_cannot_be_written_names_the_setting(folder, settings):
    (folder / "file").touch()
    settings.CACHE_DIR = str(folder / "file/cache")
    assert "CONTROLPLANE_CACHE_DIR" in refusal(folders.cache, "git")[1]
