import json
import signal
import socket
import stat
import sys

import pytest
import requests
from rattler import Version, VersionSpec

from controlplane.clusters.kubeconfig import KubeconfigError, read_kubeconfig
from controlplane.stack import tools
from controlplane.stack.errors import StackError
from controlplane.stack.home import Home, free_port
from controlplane.stack.supervisor import Service, Supervisor
from reconcilers.testing import eventually
from tests.support.stack import RunningStack, is_running, run_command


def test_the_printed_login_works_and_secrets_are_private(stack):
    password = (stack.directory / "password").read_text()
    assert f"admin / {password}" in stack.output.read_text()
    with requests.Session() as session:
        login = session.get(stack.url)
        form = {
            "username": "admin",
            "password": password,
            "csrfmiddlewaretoken": session.cookies["controlplane_csrf"],
        }
        assert session.post(login.url, form).url == f"{stack.url}/admin/"

    private = [stack.directory / name for name in ("token", "password", "kubeconfig")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    logs = "".join(log.read_text() for log in (stack.directory / "logs").iterdir())
    secrets = [
        password,
        private[0].read_text(),
        *map(Home(stack.directory).password, ["postgres", "redis", "sandbox-token"]),
    ]
    assert [secret for secret in secrets if secret in logs] == []


def test_other_commands_find_the_stack_by_its_folder(stack, tmp_path):
    token = run_command("create_token", "admin", CONTROLPLANE_DIR=str(stack.directory)).stdout.strip()
    assert stack.request("GET", "/clusters", headers={"Authorization": f"Bearer {token}"}).ok
    assert "set CONTROLPLANE_DIR" in run_command("create_token", "admin", CONTROLPLANE_DIR=str(tmp_path)).stderr


def test_a_second_up_on_one_folder_is_refused_and_harms_nothing(stack):
    ports = (stack.directory / "run/ports.json").read_text()
    second = run_command("up", "--dir", stack.directory, "--port", free_port())
    assert second.returncode == 1
    assert f"already running in {stack.directory} (process {stack.process.pid})" in second.stderr
    assert (stack.directory / "run/ports.json").read_text() == ports


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run_command("up", "--dir", tmp_path, "--port", port)
    assert result.returncode == 1
    assert result.stderr.startswith(f"CommandError: Port {port} is already in use")


def test_options_that_cannot_work_are_refused(tmp_path):
    assert "no file" in run_command("up", "--dir", tmp_path / "new", "--restore", tmp_path / "typo.zip").stderr
    assert "sandbox only" in run_command("up", "--dir", tmp_path, "--demo", "--kubeconfig", tmp_path / "any").stderr
    assert "counts sandboxes" in run_command("up", "--dir", tmp_path, "--clusters=2", "--kubeconfig=any").stderr
    assert "between 1 and 10, not 0" in run_command("up", "--dir", tmp_path, "--clusters=0").stderr


def test_a_failed_download_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(tools, "cache_directory", lambda: tmp_path)
    monkeypatch.setenv("CONTROLPLANE_CONDA_CHANNEL", f"http://127.0.0.1:{free_port()}/channel")
    with pytest.raises(StackError, match=r"Cannot install redis-server\. The download from conda-forge failed"):
        tools.programs(tools.REDIS)
    assert list(tmp_path.glob("*/installed")) == []


def test_a_platform_without_builds_is_pointed_to_kubeconfig(tmp_path, monkeypatch):
    (tmp_path / "channel/noarch").mkdir(parents=True)
    (tmp_path / "channel/noarch/repodata.json").write_text('{"packages": {}}')
    monkeypatch.setattr(tools, "cache_directory", lambda: tmp_path)
    monkeypatch.setenv("CONTROLPLANE_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    with pytest.raises(StackError, match=r"no build for .* --kubeconfig"):
        tools.programs(tools.KUBERNETES)


def test_a_server_that_cannot_start_shows_its_log(tmp_path):
    broken = Service("broken", [sys.executable, "-c", "exit('no disk')"], is_ready=lambda: False)
    with pytest.raises(StackError, match=r"broken stopped while starting.*\nno disk"):
        Supervisor(Home(tmp_path)).start(broken)


def test_own_cluster_and_redis_replace_the_embedded_ones_and_a_killed_launcher_leaves_nothing(stack, tmp_path):
    kubeconfig = tmp_path / "config"
    kubeconfig.write_text((stack.directory / "kubeconfig").read_text().replace("sandbox", "ops@Staging"))
    redis_url = json.loads((stack.directory / "run/settings.json").read_text())["REDIS_URL"].replace("/0", "/1")
    with RunningStack(tmp_path / "own", "--kubeconfig", kubeconfig, REDIS_URL=redis_url) as own:
        [cluster] = own.call("GET", "/clusters")["items"]
        assert (cluster["metadata"]["name"], cluster["status"]["health"]) == ("ops-staging", "Reachable")
        pids = own.pids()
        assert pids.keys() == {"postgres", "worker", "watch", "beat", "web", "web-https"}
        own.stop(signal.SIGKILL)
        eventually(lambda: not any(map(is_running, pids.values())))


def test_arm_gets_releases_that_are_built_for_it_and_other_machines_keep_theirs():
    def admits(machine, name, version):
        [pin] = [pin for pin in tools.kubernetes_for(machine) if pin.startswith(f"{name} ")]
        return VersionSpec(pin.split()[1]).matches(Version(version))

    for machine in ("aarch64", "arm64"):
        assert admits(machine, "etcd", "3.7.3")
        assert admits(machine, "kubernetes-server", "1.37.1")
    # Existing data folders were written by 3.4, and etcd is upgraded only one minor version at a time.
    assert [admits("x86_64", "etcd", version) for version in ("3.4.16", "3.6.0", "3.7.3")] == [True, False, False]


@pytest.mark.parametrize(
    ("user", "cluster", "words"),
    [
        ({"exec": {"command": "true"}}, {}, "exec needs apiVersion and command"),
        ({}, {"insecure-skip-tls-verify": True}, "insecure-skip-tls-verify is not supported"),
        ({}, {"server": "127.0.0.1:1"}, "must be a URL"),
        ({"token": "two\nlines"}, {}, "its token holds"),
        ({}, {"certificate-authority-data": "bm90IGEgY2VydA=="}, "certificate"),
    ],
)
def test_a_kubeconfig_that_cannot_be_used_is_refused_by_name(tmp_path, user, cluster, words):
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"} | cluster}],
        "users": [{"name": "a", "user": user}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    with pytest.raises(KubeconfigError, match=words):
        read_kubeconfig(tmp_path / "config")
