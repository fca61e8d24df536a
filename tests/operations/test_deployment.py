"""The Compose file and the chart. No container engine runs here, so their commands run as plain processes."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
import requests
import yaml
from oidc_provider_mock import run_server_in_thread

from controlplane.sources.programs import locating
from controlplane.stack import tools
from controlplane.stack.home import free_port
from tests.fleets.support import FLEET, FLEETS
from tests.support.objects import CONFIG_MAP, SECRET, bundle, config_map, encoded, make, secret
from tests.support.stack import answers, clean_environment, polled, run_command

ROOT = Path(__file__).parents[2]
HOME = "/home/controlplane"
ROLES = ("web", "worker", "watch", "beat")
CHART = ["--set=image=controlplane:test,url=https://cp.example.com,existingSecret=keys,ingress.enabled=true"]


@pytest.fixture(scope="module")
def keys():
    return dict(line.split("=", 1) for line in run_command("generate_keys").stdout.split())


def compose_config(folder, keys):
    (folder / "docker-compose.yml").write_text((ROOT / "docker-compose.yml").read_text())
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in keys.items()))
    command = [tools.programs(["docker-compose"]) / "docker-compose", "config", "--format=json"]
    return subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)


def helm_template(*options):
    command = [locating.path_of("helm"), "template", "cp", ROOT / "deploy/helm/controlplane", *options]
    return subprocess.run(command, capture_output=True, text=True)


def pods_of(rendered):
    deployments = [one for one in yaml.safe_load_all(rendered) if one and one["kind"] == "Deployment"]
    return [one["spec"]["template"]["spec"] for one in deployments]


class Installation:
    """The Compose file's own commands and environment, on a new database, with only the addresses changed."""

    def __init__(self, servers, folder, keys, template="template1", **more):
        self.services = json.loads(compose_config(folder, keys).stdout)["services"]
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        self.database = f"db_{secrets.token_hex(4)}"
        with psycopg.connect(servers.settings["DATABASE_URL"], autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {self.database} TEMPLATE {template}")
        self.environment = clean_environment(**self.services["web"]["environment"], **more) | {
            "DATABASE_URL": servers.settings["DATABASE_URL"].removesuffix("postgres") + self.database,
            "REDIS_URL": servers.settings["REDIS_URL"].removesuffix("0") + "1",
            "CONTROLPLANE_LOG_FORMAT": "json",
            "CONTROLPLANE_CACHE_DIR": str(folder / "cache"),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }

    def local(self, command):
        return [re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):8000", self.address, str(word)) for word in command]

    def run(self, *command, code=0):
        result = subprocess.run(
            self.local(command), env=self.environment, cwd=self.folder, capture_output=True, text=True
        )
        assert code is None or result.returncode == code, result.stderr
        return result

    @contextmanager
    def running(self, *roles):
        with ExitStack() as stack:
            processes = []
            for role in roles:
                log = stack.enter_context((self.folder / f"{role}.log").open("a"))
                processes.append(
                    subprocess.Popen(
                        self.local(self.services[role]["command"]),
                        env=self.environment,
                        cwd=self.folder,
                        stdout=log,
                        stderr=log,
                    )
                )
                stack.callback(processes[-1].kill)
            polled(lambda: self._up() >= set(roles))
            yield
            for process in processes:
                process.send_signal(signal.SIGTERM)
            assert [process.wait(60) for process in processes] == [0] * len(roles)

    def _up(self):
        with psycopg.connect(self.environment["DATABASE_URL"]) as database:
            roles = {role for (role,) in database.execute("SELECT role FROM engine_heartbeat")}
        return roles | ({"web"} if answers(f"http://{self.address}") else set())

    def check_health(self, *roles, code=0):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda role: self.run(*self.services[role]["healthcheck"]["test"][1:], code=code), roles))

    def call(self, method, path, **options):
        response = requests.request(
            method,
            f"http://{self.address}{path}",
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=60,
            **options,
        )
        assert response.ok, response.text
        return response.json()


@pytest.fixture(scope="module")
def new_installation(servers, keys, tmp_path_factory):
    """Makes copies of one that is migrated, and has the superuser ada and her token."""
    original = Installation(servers, tmp_path_factory.mktemp("original"), keys)
    original.run(*original.services["migrate"]["command"])
    original.run("controlplane", "createsuperuser", "--no-input", "--username=ada", "--email=")
    token = original.run("controlplane", "create_token", "ada").stdout.strip()

    def copy(folder, **more):
        installation = Installation(servers, folder, keys, original.database, **more)
        installation.token = token
        return installation

    return copy


def test_compose_has_no_default_password_and_checks_every_service(tmp_path, keys):
    for name in keys:
        refused = compose_config(tmp_path, {key: value for key, value in keys.items() if key != name})
        assert (refused.returncode != 0, name in refused.stderr) == (True, True)
    services = json.loads(compose_config(tmp_path, keys).stdout)["services"]
    assert {name for name, service in services.items() if "healthcheck" in service} == {"postgres", "redis", *ROLES}
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.search(r"^USER [1-9]", dockerfile, re.M)
    assert json.loads(dockerfile.rpartition("CMD ")[2]) == services["web"]["command"]


def test_the_processes_that_render_have_their_programs_and_a_cache(tmp_path, keys):
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert all(f'"{locating.PACKAGES[program]}"' in dockerfile for program in ("helm", "kustomize", "sops"))
    cache = re.search(r"CONTROLPLANE_CACHE_DIR=(\S+)", dockerfile)[1]
    services = json.loads(compose_config(tmp_path, keys).stdout)["services"]
    assert [services[role]["volumes"][0]["target"] for role in ("web", "worker")] == [cache, cache]
    for pod in pods_of(helm_template(*CHART).stdout)[:2]:
        assert {"name": "source-cache", "mountPath": cache} in pod["containers"][0]["volumeMounts"]
        assert {"name": "source-cache", "emptyDir": {"sizeLimit": "20Gi"}} in pod["volumes"]


@pytest.mark.parametrize(
    ("options", "requests"),
    [
        ([], ["512Mi", "1Gi", "256Mi", "256Mi"]),
        (["--set=resources.requests.memory=2Gi"], ["2Gi"] * 4),
        (["--set=resources.limits.memory=400Mi"], ["256Mi"] * 4),
        (["--set=memory=null,resources=null,cacheSize=null"], ["256Mi"] * 4),
    ],
)
def test_the_chart_requests_memory_for_rendering_unless_told_otherwise(options, requests):
    pods = pods_of(helm_template(*CHART, *options).stdout)
    assert [pod["containers"][0]["resources"]["requests"]["memory"] for pod in pods] == requests


def test_the_chart_passes_a_server_dry_run_and_runs_the_same_commands(harness, servers, tmp_path, keys):
    assert "Set " in helm_template().stderr
    rendered = helm_template(*CHART).stdout
    space = f"{harness.namespace}-chart"
    harness.create_namespace(space, {"pod-security.kubernetes.io/warn": "restricted"})
    kubectl = [
        servers.sandbox.programs / "kubectl",
        f"--kubeconfig={servers.sandbox.kubeconfig}",
        f"--cache-dir={tmp_path}",
    ]
    result = subprocess.run(
        [*kubectl, "apply", "-n", space, "--dry-run=server", "--warnings-as-errors", "-f-"],
        input=rendered,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 7), result.stderr

    services = json.loads(compose_config(tmp_path, keys).stdout)["services"]
    pods = pods_of(rendered)
    assert [pod["containers"][0]["command"] for pod in pods] == [services[role]["command"] for role in ROLES]
    # Exec plugins keep their caches there.
    assert all(
        {"name": "tmp", "mountPath": HOME, "subPath": "home"} in pod["containers"][0]["volumeMounts"] for pod in pods
    )
    assert all(f"{HOME}:uid=10001" in services[role]["tmpfs"] for role in ROLES)
    assert [pod["initContainers"][0]["command"] for pod in pods] == [services["migrate"]["command"]] * 4
    assert [pod["containers"][0]["readinessProbe"]["exec"]["command"] for pod in pods[1:]] == [
        services[role]["healthcheck"]["test"][1:] for role in ROLES[1:]
    ]
    assert [pod["containers"][0]["livenessProbe"]["exec"]["command"] for pod in pods[1:]] == [
        ["controlplane", "healthcheck", role, "--liveness"] for role in ROLES[1:]
    ]


def test_the_commands_run_and_a_restored_backup_carries_on_without_rewriting(
    harness, servers, proxy, tmp_path, keys, new_installation
):
    path = f"/clusters/prod/apis/controlplane.internal/v1/namespaces/{harness.namespace}/bundles"

    def save(installation, name, *objects):
        installation.call("PUT", f"{path}/{name}/objects", json={"kind": "List", "items": objects})
        wait(installation, name, lambda status: status["conditions"][0]["status"] == "True")

    def wait(installation, name, check):
        polled(
            lambda: (
                check(status := (one := installation.call("GET", f"{path}/{name}"))["status"])
                and status["observedGeneration"] == one["metadata"]["generation"]
            )
        )

    def wait_for_fleet(installation, reason):
        polled(lambda: installation.call("GET", f"{FLEETS}/shop")["status"]["conditions"][0]["reason"] == reason)

    first, second = new_installation(tmp_path), Installation(servers, tmp_path, keys)
    first.check_health("worker", code=1)
    with first.running(*ROLES):
        first.check_health(*ROLES)
        first.call(
            "POST",
            "/clusters",
            json={
                "metadata": {"name": "prod"},
                "spec": {"server": proxy.endpoint.server, "token": proxy.endpoint.credentials.token},
            },
        )
        save(first, "steady", config_map("steady"), secret("s", password="backed-up-password"))
        save(first, "moved", config_map("moved", version="1"))
        template = bundle(secret("of-fleet", password="sealed")) | {"metadata": {"namespace": harness.namespace}}
        first.call("POST", FLEETS, json=make(FLEET, "shop", spec={"clusterSelector": {}, "template": template}))
        wait_for_fleet(first, "Reconciled")
        first.run("controlplane", "backup", "backup.zip")
        save(first, "moved", config_map("moved", version="2"))
        run = first.call("GET", f"{path}/moved/runs")["items"][0]
    logged = [json.loads(line) for line in (tmp_path / "worker.log").read_text().splitlines() if line[:1] == "{"]
    assert [line["resource"] for line in logged if line.get("run") == run["logId"]] == [
        f"prod: Bundle {harness.namespace}/moved"
    ]
    assert (tmp_path / "backup.zip").stat().st_mode & 0o077 == 0

    assert "not empty" in first.run("controlplane", "restore", "backup.zip", code=1).stderr
    (tmp_path / "cut.zip").write_bytes((tmp_path / "backup.zip").read_bytes()[:-100])
    assert "not a whole backup" in second.run("controlplane", "restore", "cut.zip", code=1).stderr
    other_key = "CONTROLPLANE_ENCRYPTION_KEYS=" + "A" * 43 + "="
    assert (
        "a key that is not in" in second.run("env", other_key, "controlplane", "restore", "backup.zip", code=1).stderr
    )
    second.run("controlplane", "restore", "backup.zip")
    second.token = first.token
    proxy.requests.clear()
    with second.running(*ROLES):
        second.check_health(*ROLES)
        wait(second, "moved", lambda status: status["conditions"][0]["reason"] == "Paused")
        wait_for_fleet(second, "ClusterUnavailable")
        [entry] = second.call("GET", "/clusters/prod/plan")["items"]
        assert entry["changes"][0]["diff"] == [{"field": "data.version", "from": "2", "to": "1"}]
        second.call("PUT", f"{path}/moved/objects", json=config_map("moved", version="2"))
        second.call("POST", "/clusters/prod/resume")
        wait(second, "steady", lambda status: len(status["conditions"]) == 3)
        wait(second, "moved", lambda status: status["conditions"][0]["status"] == "True")
        wait_for_fleet(second, "Reconciled")
        assert {request.path.partition("?")[0].rpartition("/")[2] for request in proxy.writes} <= {"moved"}
        assert harness.cluster.get(CONFIG_MAP, "moved")["data"] == {"version": "2"}
        harness.cluster.delete(SECRET, "s")
        assert polled(lambda: harness.cluster.get(SECRET, "s"))["data"] == {"password": encoded("backed-up-password")}


def test_single_sign_on_maps_groups_and_takes_over_no_account(new_installation, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with run_server_in_thread() as provider:
        issuer = f"http://127.0.0.1:{provider.server_port}"
        settings = {"ISSUER": issuer, "CLIENT_ID": "id", "CLIENT_SECRET": "secret", "GROUPS": "idp-ops=ops"}
        settings["DOMAINS"] = "example.com"
        installation = new_installation(
            tmp_path, **{f"CONTROLPLANE_OIDC_{name}": value for name, value in settings.items()}
        )
        installation.run("controlplane", "upgrade")
        url = f"http://{installation.address}"

        def sign_in(groups, **answer):
            claims = {"preferred_username": "ada", "email": "ada@example.com", "email_verified": True, "groups": groups}
            requests.put(f"{issuer}/users/someone", json=claims, timeout=30).raise_for_status()
            session = requests.Session()
            assert "single sign-on" in session.get(f"{url}/admin/login/").text
            consent = session.post(
                f"{url}/accounts/oidc/sso/login/", {"csrfmiddlewaretoken": session.cookies["controlplane_csrf"]}
            )
            landed = session.post(consent.url, answer or {"sub": "someone"})
            return landed, session

        with installation.running("web"):
            installation.check_health("web")
            landed, session = sign_in(["idp-ops", "unmapped"])
            assert "No access yet" in landed.text
            installation.call("POST", "/grants", json={"group": "ops", "role": "admin"})
            assert session.get(f"{url}/admin/grants/").status_code == 200
            assert session.get(f"{url}/admin/auth/user/").status_code == 403
            assert "No access yet" in sign_in([])[0].text
            assert session.get(f"{url}/admin/grants/").status_code == 403
            assert "Log out" not in sign_in([], action="deny")[0].text
            assert session.get(f"{url}/accounts/signup/").status_code == 401
