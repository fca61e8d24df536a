"""What the shared stack cannot show, in starts of one other: `--restore` with a plug-in, then `--demo --clusters 2`."""

import html
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from controlplane.kinds.registry import installed
from controlplane.kinds.source import Source
from tests.support.objects import EXAMPLES, bundle, config_map, encoded, example, secret
from tests.support.pages import form_values
from tests.support.stack import COMMAND, RunningStack, clean_environment, polled, run_command

BUNDLES = "/clusters/sandbox/apis/controlplane.internal/v1/namespaces/default/bundles"
GUESTBOOK = f"{BUNDLES}/guestbook"
STOREFRONT = "/fleet/apis/controlplane.internal/v1/fleets/storefront"
HELLO = "/fleet/apis/controlplane.internal/v1/fleets/hello"
WEBSITE = "/clusters/sandbox/apis/example.com/v1/namespaces/default/websites/home"


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site-packages")
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", folder, EXAMPLES / "plugin"]
    subprocess.run(install, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def restored(stack, site_packages, tmp_path_factory):
    stack.call("POST", BUNDLES, json=bundle(secret("restored", password="backed-up-password")))
    stack.await_ready(f"{BUNDLES}/app")
    folder, key = tmp_path_factory.mktemp("second"), stack.settings["CONTROLPLANE_ENCRYPTION_KEYS"]
    assert run_command("backup", folder / "backup.zip", CONTROLPLANE_DIR=str(stack.directory)).returncode == 0
    path = os.pathsep.join(filter(None, [os.fspath(site_packages), os.environ.get("PYTHONPATH")]))
    variables = {"CONTROLPLANE_ENCRYPTION_KEYS": key, "PYTHONPATH": path}
    with RunningStack(folder / "new", "--restore", folder / "backup.zip", **variables) as running:
        yield running


@pytest.fixture(scope="module")
def website(restored):
    restored.call("POST", "/clusters/sandbox/resume")
    document = "{apiVersion: example.com/v1, kind: Website, metadata: {name: home}}"
    restored.call("POST", "/clusters/sandbox/apply", data=document)
    return restored.await_ready(WEBSITE)


@pytest.fixture(scope="module")
def demo(restored, website, site_packages):
    (site_packages / "website.py").write_text("raise ImportError")
    restored.stop()
    restored.options = ["--demo", "--clusters=2"]
    del restored.variables["CONTROLPLANE_ENCRYPTION_KEYS"]
    restored.start()
    return restored


def test_a_plug_ins_own_tests_pass(site_packages):
    own_tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"],
        cwd=EXAMPLES / "plugin",
        env=clean_environment(PYTHONPATH=os.fspath(site_packages)),
        capture_output=True,
        text=True,
    )
    assert own_tests.returncode == 0, own_tests.stdout


def test_up_restores_a_backup_into_a_new_folder(restored):
    assert "paused" in restored.output.read_text()
    polled(lambda: restored.call("GET", f"{BUNDLES}/app")["status"]["conditions"][0]["status"] == "False")
    assert restored.live("secret", "restored") is None
    restored.call("POST", "/clusters/sandbox/resume")
    assert polled(lambda: restored.live("secret", "restored"))["data"] == {"password": encoded("backed-up-password")}


def test_a_plug_in_is_served(restored, website):
    assert website["status"]["serving"] == 1
    restored.kubectl("delete", "configmap", "home")
    polled(lambda: restored.live("configmap", "home"))


def test_a_later_start_has_kept_the_backups_key(stack, demo):
    assert demo.settings["CONTROLPLANE_ENCRYPTION_KEYS"].split(",")[0] == stack.settings["CONTROLPLANE_ENCRYPTION_KEYS"]


def test_the_loss_of_a_plug_in_leaves_the_children(demo):
    polled(lambda: "website:provider failed to load" in demo.call("GET", WEBSITE)["status"]["conditions"][0]["message"])
    assert len(demo.call("GET", f"{WEBSITE}/children")["items"]) == 2
    demo.call("POST", f"{WEBSITE}/abandon")
    assert demo.live("deployment", "home")


def test_the_demo_loads_every_example_and_each_becomes_ready(demo):
    documents = [document for path in EXAMPLES.glob("*.yaml") for document in example(path.stem)]
    kinds = {one.parent.name for one in installed().all() if not (one.parent.internal or one.parent.clusterless)}
    assert {document["kind"] for document in documents} == kinds | {"Fleet"}
    for document in (document for document in documents if document["kind"] in kinds):
        metadata, kind = document["metadata"], installed().by_name(document["kind"]).parent
        place = f"/namespaces/{metadata.get('namespace', 'default')}" if kind.namespaced else ""
        demo.await_ready(f"/clusters/sandbox/apis/{kind.api_version}{place}/{kind.plural}/{metadata['name']}")
    copy = polled(lambda: demo.live("configmap", "eventing-config-logging", "-n", "tenant-a"))
    assert copy["data"] == {"level": "info"}


def test_the_demos_fleet_passes_the_second_cluster_and_waits_for_approval_before_the_first(demo):
    def environment(cluster):
        live = demo.live("deployment", "storefront", f"--context={cluster}")
        return live and [one["value"] for one in live["spec"]["template"]["spec"]["containers"][0]["env"]]

    polled(lambda: demo.call("GET", STOREFRONT)["status"]["conditions"][0]["reason"] == "AwaitingApproval")
    assert (environment("sandbox"), environment("sandbox-2")) == (None, ["sandbox-2", "us"])
    members = demo.kubectl("--context=controlplane-sandbox-2", "get", "bundles", "-oname").stdout
    assert members.split() == [f"bundle.controlplane.internal/{name}" for name in ("hello", "storefront")]
    demo.call("POST", f"{STOREFRONT}/approve", json={"wave": "prod", "generation": 1})
    demo.await_ready(STOREFRONT)
    assert environment("sandbox") == ["sandbox", "eu"]


def test_the_readmes_first_steps_roll_a_chart_over_the_clusters(stack, demo, tmp_path):
    def images():
        found = (demo.live("deployment", "hello", f"--context={cluster}") for cluster in ("sandbox-2", "sandbox"))
        return [one and one["spec"]["template"]["spec"]["containers"][0]["image"] for one in found]

    def approve(expected):
        link = rf'href="([^"]+/{demo.call("GET", HELLO)["metadata"]["uid"]}/approve/[^"]+)"'
        url = demo.url + html.unescape(polled(lambda: re.search(link, browser.get(f"{demo.url}/admin/").text))[1])
        assert images() == expected
        browser.post(url, form_values(browser.get(url).text)).raise_for_status()

    # The accounts came with the backup.
    browser = demo.signed_in((stack.directory / "password").read_text())
    steps = (EXAMPLES.parent / "README.md").read_text().partition("## First steps")[2]
    script = re.search(r"```sh\n(.*?)```", steps, re.S)[1].replace(".venv/bin/controlplane", shlex.join(COMMAND))
    (tmp_path / ".local/share").mkdir(parents=True)
    (tmp_path / ".local/share/controlplane").symlink_to(demo.directory)
    approve(["nginx:1.27", None])
    demo.await_ready(HELLO)
    environment = clean_environment(HOME=str(tmp_path))
    shell = subprocess.Popen(["bash", "-c", script], env=environment, stdout=subprocess.PIPE, text=True)
    try:
        approve(["nginx:1.28", "nginx:1.27"])
        output = shell.communicate(timeout=60)[0]
    finally:
        shell.kill()
    assert (shell.returncode, "| nginx:1.28" in output) == (0, True), output
    assert images() == ["nginx:1.28"] * 2


def commit_in(demo, replicas):
    """As the person does. Returns once the cluster has followed."""
    folder = demo.directory / "demo/guestbook"
    assert f"commit in {folder}" in demo.output.read_text()
    (folder / "web.yaml").write_text(
        re.sub(r"replicas: \d", f"replicas: {replicas}", (folder / "web.yaml").read_text())
    )
    author = ["-c", "user.name=Visitor", "-c", "user.email=visitor@example.com", "-c", "commit.gpgSign=false"]
    subprocess.run(["git", *author, "commit", "-qam", f"Scale to {replicas}"], cwd=folder, check=True)
    polled(lambda: demo.live("deployment", "guestbook")["spec"]["replicas"] == replicas)
    return demo.await_ready(GUESTBOOK)


def test_the_demos_bundle_follows_a_commit_and_runs_its_hook_again(demo):
    first = demo.await_ready(GUESTBOOK)
    assert first["status"]["source"]["subject"] == "Run the migration before each release"
    assert requests.get(f"{first['spec']['source']['git']['url']}/HEAD", timeout=30).status_code == 401
    migration = demo.live("job", "guestbook-migration")
    assert migration["status"]["succeeded"] == 1
    assert commit_in(demo, replicas=3)["status"]["source"]["author"] == "Visitor"
    assert demo.live("job", "guestbook-migration")["metadata"]["uid"] != migration["metadata"]["uid"]


def test_the_clusters_their_edited_labels_and_the_demos_repository_outlive_the_options_and_a_port(demo):
    before, migration = demo.await_ready(GUESTBOOK), demo.live("job", "guestbook-migration")
    storefront = demo.live("deployment", "storefront", "--context=sandbox-2")
    demo.call("PATCH", "/clusters/sandbox-2", json={"metadata": {"labels": None}})
    demo.stop()
    assert "has 2 clusters" in run_command("up", "--dir", demo.directory, "--clusters=1").stderr
    demo.options = []
    with socket.create_server(("127.0.0.1", json.loads((demo.directory / "run/ports.json").read_text())["demo-git"])):
        demo.start()
    assert demo.live("deployment", "storefront", "--context=sandbox-2") == storefront
    assert [bool(one["metadata"]["labels"]) for one in demo.call("GET", "/clusters")["items"]] == [True, False]
    after = demo.await_ready(GUESTBOOK)
    assert after["spec"]["source"]["git"]["url"] != before["spec"]["source"]["git"]["url"]
    assert after["status"]["source"] == before["status"]["source"]
    assert demo.live("job", "guestbook-migration")["metadata"]["uid"] == migration["metadata"]["uid"]
    chart = demo.call("GET", HELLO)["spec"]["template"]["spec"]["source"]["chart"]
    assert chart["repository"] == after["spec"]["source"]["git"]["url"].replace("/guestbook", "/charts")
    commit_in(demo, replicas=1)


def test_the_chart_example_is_valid_and_not_loaded(demo):
    [chart] = example("sources/chart")
    assert Source.from_document(chart["spec"]["source"]).chart.name == chart["metadata"]["name"]
    assert demo.request("GET", f"{BUNDLES}/{chart['metadata']['name']}").status_code == 404


def test_the_gitsync_example_is_valid_and_not_loaded(demo):
    demo.call("POST", "/fleet/apply?dryRun=All", json=example("sources/gitsync")[0])
    assert demo.call("GET", "/fleet/apis/controlplane.internal/v1/gitsyncs")["items"] == []


def test_generated_requests_find_no_500(demo, tmp_path):
    # The last of the file, since the requests pause and remove whatever they find.
    demo.call("POST", "/clusters/sandbox/apply", json=bundle(config_map("a"), name="example"))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", tmp_path / "schema.json", "--url", demo.url),
        *("--header", f"Authorization: Bearer {demo.token}", "--checks", "not_a_server_error"),
        *("--seed", "1", "--max-examples", "3", "--phases", "examples,fuzzing", "--generation-database", "none"),
        *("--suppress-health-check", "all", "--request-timeout", "20"),
    ]
    schema = demo.call("GET", "/openapi.json")
    spared = ("/clusters", "/clusters/{cluster}", "/repositories", "/repositories/{repository}", "/tokens/{id}")
    spared += ("/notifiers", "/notifiers/{notifier}")
    for path, item in schema["paths"].items():
        # Nothing may register an address to dial, revoke our token, or open a watch that never ends.
        for method in [method for method in item if method != "parameters"]:
            if method != "get" and path in spared:
                del item[method]
            else:
                item[method]["parameters"] = [one for one in item[method]["parameters"] if one["name"] != "watch"]
        for parameter in item["parameters"]:
            parameter["schema"] |= {"enum": [parameter["example"]]} if "example" in parameter else {}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 300
