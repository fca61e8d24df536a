"""The real kubectl, and other Kubernetes clients, against our API."""

import json
import re
import signal
import subprocess
from contextlib import ExitStack
from functools import partial

import pytest
import yaml
from kubernetes import config, dynamic

from controlplane.documents.writing import to_yaml
from tests.support.objects import broker, bundle, cluster_bundle, config_map, example, secret, workload
from tests.support.pages import form_values, offered_file
from tests.support.stack import clean_environment, polled

BUNDLES = "/clusters/sandbox/apis/controlplane.internal/v1/namespaces/default/bundles"


@pytest.fixture
def kubectl(stack):
    def run(arguments, document=None, code=0, context="controlplane", **variables):
        text = document if isinstance(document, str | None) else to_yaml(document)
        result = stack.kubectl(f"--context={context}", *arguments.split(), check=False, text=text, **variables)
        assert result.returncode == code, result.stderr
        assert code or not result.stderr
        return result.stdout + result.stderr

    return run


def value(kubectl, what, path):
    return kubectl(f"get {what} -o jsonpath={{{path}}}")


def test_apply_diff_wait_and_delete(kubectl):
    def app(image, **spec):
        return bundle(workload("web", image=image), secret("web", password="very-secret-words"), name="flow", **spec)

    assert "+kind: Bundle" in kubectl("diff -f -", app("app:1"), code=1)
    assert kubectl("apply --dry-run=server -f -", app("app:1")).endswith("created (server dry run)\n")
    assert "not found" in kubectl("get bundle flow", code=1)
    assert kubectl("apply -f -", app("app:1", allowEmpty=True)) == "bundle.controlplane.internal/flow created\n"
    kubectl("wait --for=condition=Ready bundle/flow --timeout=60s")
    assert kubectl("diff -f -", app("app:1", allowEmpty=True)) == ""
    changed = kubectl("diff -f -", app("app:broken"), code=1)
    assert re.search(r"^\+ +- image: app:broken", changed, re.M)
    assert "unknown field" in kubectl("diff -f -", app("app:1", bogus=1), code=2)

    kubectl("apply -f -", app("app:broken"))
    assert "timed out" in kubectl("wait --for=condition=Ready bundle/flow --timeout=2s", code=1)
    assert value(kubectl, "bundle flow", ".spec.allowEmpty") == "false"
    assert "very-secret-words" not in kubectl("get bundle flow -o yaml") + changed

    assert "deleted" in kubectl("delete bundle flow --dry-run=server")
    assert value(kubectl, "bundle flow", ".metadata.deletionTimestamp") == ""
    kubectl("delete bundle flow")
    kubectl("get bundle flow", code=1)


def test_apply_takes_a_bundle_past_the_limit_of_annotations(stack, kubectl):
    def large(*more):
        return json.dumps(
            bundle(*(config_map(f"large-{n}", text=f"{n}" * 100_000) for n in range(4)), *more, name="large")
        )

    assert [kubectl("apply -f -", large()).split()[-1] for _ in range(2)] == ["created", "unchanged"]
    assert kubectl("apply -f -", large(secret("large", password="very-secret-words"))).endswith("configured\n")
    assert "very-secret-words" not in kubectl("get bundle large -o json")
    assert len(stack.request("GET", f"{BUNDLES}/large", headers={"Accept": "application/json;as=Table"}).text) < 5000
    for key in ("note", "kubectl.kubernetes.io/last-applied-configuration"):
        patch = {"metadata": {"annotations": {key: "x" * 300_000}}}
        assert stack.request("PATCH", f"{BUNDLES}/large", json=patch).status_code == 422


def test_apply_is_told_when_a_document_with_secrets_is_unchanged(stack):
    def apply(password, *options):
        text = to_yaml(bundle(secret("same", password=password), name="same"))
        return stack.kubectl("--context=controlplane", "apply", "-f-", *options, text=text).stderr

    assert apply("first-words") == apply("second-words") == apply("second-words", "--dry-run=server") == ""
    assert "Bundle default/same is unchanged" in apply("second-words")
    assert len(stack.call("GET", f"{BUNDLES}/same/revisions")["items"]) == 2


def test_the_banners_command_gives_a_kubeconfig_that_knows_its_rights(stack, kubectl, tmp_path):
    command = re.search("CI token: +(.*)", stack.output.read_text())[1]
    subprocess.run(
        f"{command} --namespace shop > config", shell=True, check=True, cwd=tmp_path, env=clean_environment()
    )

    def auth(arguments, code=0):
        return kubectl(f"--kubeconfig={tmp_path}/config auth {arguments}", code=code, context="controlplane-sandbox")

    assert re.search("Username +ci", auth("whoami"))
    assert (
        auth("can-i list bundles")
        == auth("can-i get bundles --subresource=plan")
        == auth("can-i get /version")
        == "yes\n"
    )
    assert "needs the role edit" in auth("can-i delete bundle/web", code=1)
    assert "needs the role view" in auth("can-i list bundles -n default", code=1)
    assert re.search(r"^bundles.controlplane.internal .*\[get list watch\]", auth("can-i --list"), re.M)
    assert "Impersonation" in kubectl("auth can-i list bundles --as ci", code=1)


def test_wait_never_takes_the_previous_generations_ready(stack, kubectl):
    kubectl("apply -f -", bundle(config_map("gen", a="1"), name="gen"))
    kubectl("wait --for=condition=Ready bundle/gen --timeout=60s")
    with stack.frozen("worker"):
        kubectl("apply -f -", bundle(config_map("gen", a="2"), name="gen"))
        kubectl("wait --for=condition=Ready bundle/gen --timeout=1s", code=1)
        assert kubectl("get bundle gen --no-headers").split()[:3] == ["gen", "Unknown", "Reconciling"]
    kubectl("wait --for=condition=Ready bundle/gen --timeout=60s")


def test_server_side_apply_is_the_whole_intent(kubectl):
    kubectl("apply --server-side -f -", broker("whole", {"labels": {"a": "b"}}, publisher={"replicas": 3}))
    uuid = value(kubectl, "broker whole", ".spec.uuid")
    kubectl("diff --server-side -f -", broker("whole"), code=1)
    kubectl("apply --server-side --force-conflicts -f -", broker("whole"))
    assert value(kubectl, "broker whole", ".metadata.labels}{.spec.publisher.replicas}{.spec.uuid") == f"1{uuid}"
    kubectl("wait --for=condition=Ready broker/whole --timeout=60s")
    kubectl("diff --server-side -f -", broker("whole"))


def test_create_replace_edit_patch_label_and_annotate(stack, kubectl):
    def key():
        return value(kubectl, "bundle verbs", ".spec.objects[0].data.key")

    def settled():
        kubectl("wait --for=condition=Ready bundle/verbs --timeout=60s")

    kubectl("create -f -", bundle(config_map("verbs", key="one"), name="verbs"))
    assert "already exists" in kubectl("create -f -", bundle(name="verbs"), code=1)
    settled()
    kubectl("replace -f -", bundle(config_map("verbs", key="two"), name="verbs"))
    settled()
    kubectl("edit bundle verbs", KUBE_EDITOR="sed -i s/two/three/")
    assert key() == "three"
    test_then_replace = [
        {"op": "test", "path": "/spec/objects/0/data/key", "value": "three"},
        {"op": "replace", "path": "/spec/objects/0/data/key", "value": "four"},
    ]
    patch = f"patch bundle verbs --type=json -p {json.dumps(test_then_replace, separators=',:')}"
    kubectl(patch)
    assert "the test failed" in kubectl(patch, code=1)
    kubectl('patch bundle verbs --type=merge -p {"spec":{"allowEmpty":true}}')
    assert "--type merge" in kubectl('patch bundle verbs -p {"spec":{}}', code=1)
    kubectl("label bundle verbs team=web")
    kubectl("annotate bundle verbs kubernetes.io/change-cause=because")
    assert (key(), value(kubectl, "bundle verbs", ".spec.allowEmpty}{.metadata.labels.team")) == ("four", "trueweb")
    latest = stack.call("GET", f"{BUNDLES}/verbs/revisions")["items"][0]
    assert (latest["channel"], latest["message"]) == ("kubectl", "because")
    assert "did you mean objects" in kubectl("create -f -", bundle(name="typo", object=[]), code=1)


def test_get_describe_explain_and_discovery(kubectl):
    listed = {"labels": {"listed": "yes"}}
    documents = [
        broker("a", listed),
        broker("b", listed | {"namespace": "kube-public"}),
        cluster_bundle(name="c", metadata=listed),
    ]
    kubectl("apply -f -", {"apiVersion": "v1", "kind": "List", "items": documents})
    kubectl("wait --for=condition=Ready controlplane -A -l listed --timeout=60s")

    header, *rows = (line.split() for line in kubectl("get brokers -A -l listed=yes --chunk-size=1").splitlines())
    assert header == ["NAMESPACE", "NAME", "READY", "STATE", "DISPATCHERS", "PUBLISHERS", "AGE"]
    assert [row[:6] for row in rows] == [
        ["default", "a", "True", "Ready", "2", "1"],
        ["kube-public", "b", "True", "Ready", "2", "1"],
    ]
    assert len(kubectl("get controlplane -A -l listed -o name").split()) == 3
    assert "Every step is done" in kubectl("get broker a -o wide --show-labels")
    assert re.search(r"Normal +Creating-dispatcher-svc .* broker-controller", kubectl("describe broker a"))
    assert "Name:" in kubectl("describe clusterbundle c")
    assert "broker/a" in kubectl("get events")
    assert set(re.findall(r"\w+/\w+(?=  )", kubectl("events --for broker/a"))) == {"Broker/a"}
    assert "kube-public" in kubectl("get namespaces")
    assert "How many pods to run" in kubectl("explain broker.spec.dispatcher.replicas")
    assert "controllerURL" in kubectl("explain firewalldeployment --recursive")
    assert re.search(r"clusterbundles +controlplane.internal/v1 +false +ClusterBundle", kubectl("api-resources"))
    assert "controlplane" in kubectl("version")


def test_what_was_read_can_be_applied_again_here_and_elsewhere(stack, kubectl, servers):
    endpoint = servers.sandbox.endpoint
    spec = {
        "server": endpoint.server,
        "certificateAuthority": endpoint.certificate_authority,
        "token": endpoint.credentials.token,
    }
    stack.call("POST", "/clusters", json={"metadata": {"name": "second"}, "spec": spec})
    elsewhere = f"--server={stack.secure_url}/clusters/second"
    for name in ("copy-a", "copy-b"):
        kubectl("apply -f -", bundle(workload(name), name=name, metadata={"labels": {"copied": "yes"}}))
    read = kubectl("get bundles -l copied -o yaml")
    kubectl("wait --for=condition=Ready bundles -l copied --timeout=60s")
    for how in ("", "", "--server-side", elsewhere, elsewhere, f"{elsewhere} --server-side"):
        stack.kubectl("--context=controlplane", "apply", "-f-", *how.split(), text=read)
    kubectl(f"{elsewhere} apply -f -", kubectl("get bundle copy-a -o yaml").replace("app:1", "app:2"))
    assert value(kubectl, f"bundles -l copied {elsewhere}", ".items[*].metadata.generation") == "2 1"
    assert value(kubectl, "bundles -l copied", ".items[*].metadata.generation") == "1 1"
    assert len(kubectl(f"get bundles -l copied --no-headers --server={stack.secure_url}/clusters/-").splitlines()) == 4
    stack.call("DELETE", "/clusters/second?confirm=second")


def test_get_watch_prints_each_change(stack, kubectl):
    kubectl("apply -f -", bundle(name="first", metadata={"labels": {"watched": "yes"}}))
    command = stack.kubectl_command(
        "--context=controlplane", "get", "bundles", "-l", "watched", "-w", "--output-watch-events", "--no-headers"
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
        try:
            events = (tuple(line.split()[:2]) for line in watching.stdout)
            assert next(events) == ("ADDED", "first")
            kubectl("apply -f -", bundle(name="second", metadata={"labels": {"watched": "yes"}}))
            kubectl("label bundle first watched-")
            assert ("ADDED", "second") in events
            assert ("DELETED", "first") in events
        finally:
            watching.kill()


def test_events_watch_prints_those_of_one_resource(stack, kubectl):
    kubectl("apply -f -", bundle(config_map("heard-1"), name="heard"))
    command = stack.kubectl_command(
        "--context=controlplane", "events", "--for=bundle/heard", "--watch", "--request-timeout=60s"
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
        try:
            assert any("heard-1" in line for line in watching.stdout)
            kubectl("apply -f -", bundle(config_map("heard-1"), config_map("heard-2"), name="heard"))
            assert any("heard-2" in line for line in watching.stdout)
        finally:
            watching.kill()


def test_a_fleet_in_its_own_context(stack, kubectl):
    fleets, file = partial(kubectl, context="controlplane-fleet"), to_yaml(example("fleet")[0])
    assert "+kind: Fleet" in fleets("diff -f -", file, code=1)
    assert [fleets("apply -f -", file).split()[-1] for _ in range(2)] == ["created", "unchanged"]
    assert fleets("diff -f -", file) == ""
    assert re.search(r"^\+ +(- )?image: nginx:2", fleets("diff -f -", file.replace("nginx:1", "nginx:2"), code=1), re.M)
    fleets("wait --for=jsonpath={.status.waves[1].phase}=AwaitingApproval fleet/storefront --timeout=60s")
    assert re.search(r"ApprovalWanted .* Wave prod waits for approval", fleets("describe fleet storefront"))
    assert "must stay Ready" in fleets("explain fleet.spec.waves.soak")

    command = stack.kubectl_command("--context=controlplane-fleet", "get", "fleets", "-w")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
        try:
            rows = (line.split()[:-1] for line in watching.stdout)
            assert next(rows) == ["NAME", "READY", "STATE", "CLUSTERS", "UPDATED", "HEALTHY"]
            assert next(rows)[:2] == ["storefront", "False"]
            approve = "/fleet/apis/controlplane.internal/v1/fleets/storefront/approve"
            stack.call("POST", approve, json={"wave": "prod", "generation": 1})
            fleets("wait --for=condition=Ready fleet/storefront --timeout=60s")
            assert ["storefront", "True", "Ready", "1", "1", "1"] in rows
        finally:
            watching.kill()
    assert "Fleet storefront" in kubectl("delete bundle storefront", code=1)
    fleets("delete fleet storefront")
    kubectl("delete bundle storefront")


def test_the_python_clients_dynamic_client(stack, tmp_path):
    with config.new_client_from_config(str(stack.directory / "kubeconfig"), "controlplane") as connection:
        client = dynamic.DynamicClient(connection, cache_file=str(tmp_path / "discovery.json"))
        bundles = client.resources.get(api_version="controlplane.internal/v1", kind="Bundle")
        version = bundles.get(namespace="kube-public").metadata.resourceVersion
        bundles.create(bundle(config_map("python"), name="python"), namespace="kube-public")
        events = bundles.watch(namespace="kube-public", resource_version=version, timeout=60)
        assert next(events)["type"] == "ADDED"
        assert any(event["object"].status.conditions[0].status == "True" for event in events)
        assert [item.metadata.name for item in bundles.get(namespace="kube-public").items] == ["python"]


def test_two_hundred_watches_hold_no_connections_and_starve_nobody(stack):
    with ExitStack() as opened:
        path = f"{BUNDLES}?watch=true&fieldSelector=metadata.name=crowd"
        watches = [opened.enter_context(stack.request("GET", path, stream=True)) for _ in range(200)]
        stack.call("POST", BUNDLES, json=bundle(name="crowd"))
        assert {json.loads(next(watch.iter_lines()))["type"] for watch in [watches[0], watches[-1]]} == {"ADDED"}
        assert stack.query("SELECT count(*) FROM pg_stat_activity") < 60
        stack.await_ready(f"{BUNDLES}/crowd")


def test_a_downloaded_kubeconfig_works_until_its_token_is_revoked(stack, tmp_path):
    session = stack.signed_in()
    url = f"{stack.url}/admin/tokens/kubeconfig/"
    config = offered_file(session.post(url, form_values(session.get(url).text)).text)
    (tmp_path / "config").write_text(config)
    assert yaml.safe_load(config)["current-context"] == "controlplane-sandbox"
    options = [f"--kubeconfig={tmp_path}/config", "get", "clusterbundles"]
    stack.kubectl(*options)
    stack.kubectl(options[0], "--context=controlplane-fleet", "get", "fleets")

    header = {"Authorization": f"Bearer {yaml.safe_load(config)['users'][0]['user']['token']}"}
    with stack.request("GET", f"{BUNDLES}?watch=true&labelSelector=none", headers=header, stream=True) as watch:
        stack.call("DELETE", f"/tokens/{stack.call('GET', '/tokens')['items'][-1]['metadata']['id']}")
        assert [json.loads(line)["object"]["code"] for line in watch.iter_lines()] == [401]
    assert stack.kubectl(*options, check=False).returncode == 1


def test_a_stopping_server_ends_its_watches_cleanly(stack):
    with stack.request("GET", f"{BUNDLES}?watch=true&labelSelector=none", stream=True) as watch:
        stack.kill("web", signal.SIGTERM)
        assert watch.content == b""
    polled(stack.answers)
