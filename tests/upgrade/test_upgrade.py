"""What the first release stored opens whole. Each side runs in a process of its own, on a database of its own."""

import io
import secrets
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import psycopg
import pytest

from reconcilers.firewall.access import SHOOT_NAMESPACE
from reconcilers.testing import eventually
from reconcilers.testing.cluster import Outsider
from tests.support.objects import NAMESPACE
from tests.support.stack import clean_environment

RELEASE = "30f8b55"
HERE = Path(__file__).parent
ROOT = HERE.parents[1]
# It opens stored/backup.zip, and protects nothing else.
THROWAWAY_KEY = "dGhyb3dhd2F5LWtleS1mb3ItdXBncmFkZS10ZXN0cyE="


def on_new_database(servers):
    """Runs one of the scripts here with the code in a folder, always on the same database."""
    database, url = f"db_{secrets.token_hex(4)}", servers.settings["DATABASE_URL"]
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database}")
    settings = servers.settings | {
        "DATABASE_URL": url.removesuffix("postgres") + database,
        "REDIS_URL": servers.settings["REDIS_URL"].removesuffix("0") + "2",
        "CONTROLPLANE_ENCRYPTION_KEYS": THROWAWAY_KEY,
        "CONTROLPLANE_LOG_LEVEL": "WARNING",
        "DJANGO_SETTINGS_MODULE": "controlplane.settings",
        "PROPAGATION_SOURCE_NAMESPACES": "upgrade-originals",
    }

    def run(code, script, *arguments):
        command = [sys.executable, "-P", HERE / script, *arguments]
        environment = clean_environment(**settings, PYTHONPATH=str(code))
        result = subprocess.run(command, cwd=code, env=environment, capture_output=True, text=True, timeout=280)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


@pytest.fixture
def release(tmp_path):
    if subprocess.run(["git", "cat-file", "-e", f"{RELEASE}^{{commit}}"], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"The commit {RELEASE} is not in this clone; fetch the whole history to test the upgrade from it.")
    folder = tmp_path / "release"
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT))) as archive:
        archive.extractall(folder, filter="data")
    # Its own kinds, in place of those of the installed package.
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    kinds = [f"{name} = {place}" for name, place in project["entry-points"]["controlplane.providers"].items()]
    (metadata := folder / "controlplane-0.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: controlplane\nVersion: {project['version']}\n")
    (metadata / "entry_points.txt").write_text("\n".join(["[controlplane.providers]", *kinds]))
    return folder


def remove_shoot_namespace(servers):
    """Other tests leave it behind. The release would not own it, and refused tries to create it count as writes."""
    cluster = Outsider(servers.sandbox.endpoint, "")
    if cluster.get(NAMESPACE, SHOOT_NAMESPACE):
        cluster.delete(NAMESPACE, SHOOT_NAMESPACE)
        eventually(lambda: cluster.get(NAMESPACE, SHOOT_NAMESPACE) is None, 90)


def test_an_upgrade_loses_nothing_and_writes_nothing_to_the_cluster(release, servers, proxy, tmp_path):
    remove_shoot_namespace(servers)
    run = on_new_database(servers)
    run(release, "released.py", tmp_path, proxy.endpoint.server, proxy.endpoint.credentials.token)
    assert proxy.writes
    proxy.requests.clear()
    run(ROOT, "upgraded.py", "upgrade", tmp_path)
    assert any(request.is_watch for request in proxy.requests)
    run(release, "left_running.py")
    assert proxy.writes == []
    run(ROOT, "upgraded.py", "edit", tmp_path)
    on_new_database(servers)(ROOT, "upgraded.py", "restore", tmp_path)


def test_a_backup_made_by_the_release_restores_whole(servers):
    on_new_database(servers)(ROOT, "upgraded.py", "restore", HERE / "stored")
