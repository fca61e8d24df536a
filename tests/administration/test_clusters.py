import sys
from dataclasses import replace

import pytest
from django.core.management import call_command

from controlplane.clusters import bearer, kubeconfig
from controlplane.clusters.models import Cluster
from controlplane.documents.writing import to_yaml
from controlplane.monitoring import cluster_probes
from controlplane.store.models import Resource
from reconcilers.testing.proxy import Proxy
from tests.support.database import dump
from tests.support.objects import CONFIG_MAP, bundle, config_map
from tests.support.pages import form_values
from tests.support.rbac import account_for

SANDBOX = "/clusters/sandbox"


def config_with(endpoint, user=None, **cluster):
    config = kubeconfig.kubeconfig_for({"c": endpoint})
    config["clusters"][0]["cluster"] |= cluster
    config["users"][0]["user"] = user or config["users"][0]["user"]
    return to_yaml(config)


def test_register_edit_and_remove_without_ever_showing_credentials(harness, api, browser, servers):
    assert api("DELETE", SANDBOX).status_code == 200
    endpoint = servers.sandbox.endpoint
    document = {"metadata": {"name": "prod"}, "spec": {"kubeconfig": config_with(endpoint)}}
    answers = [api("POST", "/clusters", document)]
    assert (answers[0].status_code, answers[0].json()["status"]["health"]) == (201, "Reachable")
    assert api("POST", "/clusters", document).status_code == 409

    answers += [
        api("PUT", "/clusters/prod", answers[0].json()),
        api("PATCH", "/clusters/prod", {"metadata": {"labels": {"a": "b"}}}),
    ]
    form = browser.get("/admin/clusters/prod/edit/")
    answers += [
        form,
        browser.post("/admin/clusters/prod/edit/", form_values(form.text), follow=True),
        api("GET", "/history"),
    ]
    assert "None is missing" in answers[-2].text
    assert Cluster.objects.get().endpoint == endpoint
    assert [entry["operation"] for entry in answers[-1].json()["items"] if entry["resource"]["name"] == "prod"] == [
        "update",
        "create",
    ]
    refused = browser.post(
        "/admin/clusters/-/add/", {"metadata.name": "twin", "spec.kubeconfig": config_with(endpoint)}
    )
    assert "already registered as prod" in refused.text
    assert endpoint.credentials.token not in dump() + refused.text + "".join(answer.text for answer in answers)


@pytest.mark.parametrize(
    ("user", "cluster", "named"),
    [
        ({"exec": {"command": "true"}}, {}, "exec"),
        ({"tokenFile": "token"}, {}, "tokenFile"),
        ({"client-key": "key.pem"}, {}, "client-key"),
        ({"auth-provider": {"name": "gcp"}}, {}, "auth-provider"),
        (None, {"certificate-authority": "ca.pem"}, "certificate-authority"),
        (None, {"tls-server-name": "a..b"}, "TLS server name"),
        (None, {"proxy-url": "http://127.0.0.1:1"}, "proxy-url"),
        (None, {"certificate-authority-data": "bm90IHBlbQ=="}, "not PEM"),
    ],
)
def test_an_upload_that_reaches_further_is_refused_by_name(api, proxy, user, cluster, named):
    proxy.requests.clear()
    answer = api(
        "PUT",
        SANDBOX,
        {"metadata": {"name": "sandbox"}, "spec": {"kubeconfig": config_with(proxy.endpoint, user, **cluster)}},
    )
    assert (answer.status_code, named in answer.text, proxy.requests) == (422, True, [])


def test_a_token_never_travels_in_the_clear_off_this_machine(proxy):
    with pytest.raises(ValueError, match="https"):
        kubeconfig.check(replace(proxy.endpoint, server="http://cluster.example"))


def test_credentials_do_not_follow_to_another_server(harness, api, servers):
    harness.apply(bundle())
    with Proxy(servers.sandbox.endpoint) as other:
        moved = {"spec": {"server": other.endpoint.server}}
        assert "confirm=sandbox" in api("PATCH", SANDBOX, moved).json()["message"]
        status = api("PATCH", f"{SANDBOX}?confirm=sandbox", moved).json()["status"]
        assert other.requests
        assert not any(request.has_token for request in other.requests)
    assert status["credentials"] == "none"


def test_another_cluster_behind_the_same_address_is_not_written_to(harness, api, proxy):
    resource = harness.apply(bundle(config_map("a")))
    Cluster.objects.update(identity="the-original")
    cluster_probes.probe(harness.entry.pk)
    harness.settle()
    assert "another cluster answers" in harness.condition(resource)["message"]
    assert (proxy.writes, api("PATCH", SANDBOX, {}).status_code) == ([], 409)
    api("PATCH", f"{SANDBOX}?confirm=sandbox", {})
    harness.until_ready(resource)


def test_removal_with_resources_needs_confirmation_and_touches_nothing(harness, api):
    harness.until_ready(harness.apply(bundle(config_map("a"))))
    assert api("DELETE", SANDBOX).status_code == 409
    assert api("DELETE", f"{SANDBOX}?confirm=sandbox").status_code == 200
    assert not Resource.objects.exists()
    assert harness.cluster.get(CONFIG_MAP, "a")


def test_a_paused_cluster_gets_no_write_and_its_plan_can_be_read(harness, api, browser, proxy):
    app, doomed = (harness.until_ready(harness.apply(bundle(config_map(name, key="1"), name=name))) for name in "ab")
    api("POST", f"{SANDBOX}/pause", {"reason": "upgrade"})
    proxy.requests.clear()
    harness.apply(bundle(config_map("a", key="2"), name="a"))
    harness.act("delete", doomed)
    harness.settle()
    assert harness.condition(app, "Paused")["message"] == "The cluster is paused: upgrade"
    assert dict(Resource.objects.values_list("name", "state")) == {
        "a": "Paused",
        "b": "Terminating",
        "bundles": "Paused",
    }
    plan = api("GET", f"{SANDBOX}/plan").json()["items"]
    assert [(entry["name"], entry["changes"][0]["action"]) for entry in plan] == [("a", "change"), ("b", "delete")]
    assert "would be deleted" in browser.get("/admin/clusters/sandbox/resume/").text
    assert proxy.writes == []
    api("POST", f"{SANDBOX}/resume")
    harness.until_ready(app)
    harness.until(lambda: harness.get(doomed) is None)


def test_the_check_names_each_missing_permission(harness, api, servers):
    api("PATCH", SANDBOX, {"spec": {"token": account_for(servers, ["RestartTrigger"]).token}})
    report = api("GET", f"{SANDBOX}/check?kinds=RestartTrigger").json()
    assert (report["health"], report["missingPermissions"]) == ("Reachable", [])
    assert report["kubernetesVersion"].startswith("v1.")
    missing = api("GET", f"{SANDBOX}/check?kinds=ConfigMapPropagation").json()["missingPermissions"]
    assert missing == ["create configmaps", "patch configmaps", "delete configmaps"]


PLUGIN = """
import json, os, pathlib, sys
assert "CONTROLPLANE_ENCRYPTION_KEYS" not in os.environ and "KUBERNETES_EXEC_INFO" in os.environ
token = pathlib.Path(os.environ["FROM"]).read_text()
print(json.dumps({"status": {"token": token}})) if token else sys.exit("not logged in")
"""


@pytest.mark.parametrize("source", ["exec", "tokenFile"])
def test_the_operators_credentials_renew_themselves_and_stay_with_their_server(
    harness, api, proxy, tmp_path, monkeypatch, source
):
    def becomes(token, expected):
        (tmp_path / "token").write_text(token)
        harness.until(lambda: cluster_probes.probe(harness.entry.pk) or Cluster.objects.get().health == expected)
        return Cluster.objects.get().health_message

    monkeypatch.setattr(bearer, "RETRY_SECONDS", 0)
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", PLUGIN],
        "env": [{"name": "FROM", "value": str(tmp_path / "token")}],
    }
    (tmp_path / "config").write_text(config_with(proxy.endpoint, {source: plugin if source == "exec" else "token"}))
    (tmp_path / "token").write_text("")
    assert ("not logged in" if source == "exec" else "gave no token") in call_command(
        "register_cluster", "sandbox", f"--kubeconfig={tmp_path}/config"
    )
    cluster_probes.probe(harness.entry.pk)
    becomes("revoked", "Unauthorized")
    becomes(proxy.endpoint.credentials.token, "Reachable")
    harness.until_ready(harness.apply(bundle(config_map("a"))))
    assert (
        api("PATCH", f"{SANDBOX}?confirm=sandbox", {"spec": {"certificateAuthority": None}}).json()["status"][
            "credentials"
        ]
        == "none"
    )


def test_in_cluster_credentials(harness, servers, tmp_path, monkeypatch):
    endpoint = servers.sandbox.endpoint
    (tmp_path / "token").write_text(endpoint.credentials.token)
    (tmp_path / "ca.crt").write_text(endpoint.certificate_authority)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", endpoint.server.rpartition(":")[2])
    assert call_command("register_cluster", "sandbox", "--in-cluster") == f"sandbox at {endpoint.server}: Reachable."


def test_a_name_with_a_history_is_reused_only_on_confirmation(harness, api, servers):
    harness.apply(bundle(config_map("a")))
    api("DELETE", f"{SANDBOX}?confirm=sandbox")
    document = {"metadata": {"name": "sandbox"}, "spec": {"kubeconfig": config_with(servers.sandbox.endpoint)}}
    refusal = api("POST", "/clusters", document)
    assert (refusal.status_code, "secrets included" in refusal.text) == (409, True)
    assert api("POST", "/clusters?confirm=sandbox", document).status_code == 201


def test_a_password_in_the_address_is_refused(proxy):
    with pytest.raises(ValueError, match="must be a URL"):
        kubeconfig.check(replace(proxy.endpoint, server=proxy.endpoint.server.replace("//", "//:password@")))
