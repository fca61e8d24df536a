import base64
import json
import time
from urllib.parse import unquote

import pytest

from controlplane.documents.values import merge_patch
from controlplane.engine.models import InventoryItem
from controlplane.engine.watching import holder
from controlplane.engine.worker import storing
from controlplane.store.models import Resource, Work
from reconcilers import Wait
from reconcilers.firewall import userdata
from reconcilers.firewall.sets import FIREWALL_SET
from reconcilers.testing.waiting import eventually
from tests.support.database import dump
from tests.support.objects import (
    ACCOUNT,
    CLUSTER_BINDING,
    CLUSTER_ROLE,
    DEFINITION,
    ROLE,
    SECRET,
    example,
    reasons_of,
    refused_fields,
    secret,
)
from tests.support.pages import form_values

pytestmark = pytest.mark.least_rbac("FirewallDeployment")

PREFIX = "firewall.metal-stack.io/"
HELD = {"metadata": {"finalizers": ["test.example/machines"]}}
RELEASED = {"metadata": {"finalizers": None}}


def machine(**fields):
    return {"spec": {"template": {"spec": fields}}}


def annotated(**values):
    return {"metadata": {"annotations": {PREFIX + key.replace("_", "-"): value for key, value in values.items()}}}


class Firewall:
    def __init__(self, harness):
        self.harness = harness
        self.manifest = merge_patch(
            example("firewall")[0], {"metadata": {"name": harness.namespace, "namespace": None}}
        )

    def save(self, *patches):
        for patch in patches:
            self.manifest = merge_patch(self.manifest, patch)
        self.resource = self.harness.apply(self.manifest)
        return self.resource

    def start(self, *patches):
        self.harness.until_ready(self.save(*patches))
        self.harness.settle()
        return self

    def sets(self):
        found = self.harness.cluster.find(FIREWALL_SET)
        by_revision = {int(live["metadata"]["annotations"][f"{PREFIX}revision"]): live for live in found}
        assert len(by_revision) == len(found)
        return dict(sorted(by_revision.items()))

    def until_sets(self, *revisions):
        self.harness.until(lambda: list(self.sets()) == list(revisions))
        self.harness.settle()
        assert list(self.sets()) == list(revisions)
        return self.sets()

    def patch_set(self, revision, patch, **options):
        self.harness.cluster.patch(FIREWALL_SET, self.sets()[revision]["metadata"]["name"], patch, **options)

    def report(self):
        self.harness.cluster.simulate([FIREWALL_SET])
        self.harness.settle()

    def condition(self, name):
        condition = self.harness.condition(self.resource, name)
        return condition["status"], condition["reason"]


@pytest.fixture
def firewall(harness, definitions, monkeypatch):
    monkeypatch.setenv("FIREWALL_SAFETY_BACKOFF_SECONDS", "0")
    running = Firewall(harness)
    yield running
    for revision in running.sets():
        running.patch_set(revision, RELEASED)


def test_the_first_set_and_its_readiness(harness, firewall):
    spec = firewall.save({"spec": {"replicas": None}}, {"metadata": {"labels": {"team": "net"}}})["spec"]
    assert (spec["strategy"], spec["replicas"], spec["selector"]) == ("RollingUpdate", 1, {"purpose": "edge"})
    assert spec["template"]["spec"]["interval"] == "10s"

    first = firewall.until_sets(0)[0]
    assert first["spec"]["template"]["spec"].pop("userdata")
    assert first["spec"] == {"distance": 0, "replicas": 1, "template": spec["template"]}
    assert first["metadata"]["labels"]["team"] == "net"
    assert firewall.condition("Available") == ("False", "MinimumReplicasUnavailable")

    firewall.report()
    assert firewall.condition("Available") == ("True", "MinimumReplicasAvailable")
    assert firewall.condition("Progressing") == ("True", "NewFirewallSetAvailable")
    assert firewall.condition("RBACProvisioned") == ("True", "Provisioned")
    assert harness.get(firewall.resource)["status"]["readyReplicas"] == 1
    assert "Create" not in reasons_of(harness.events(firewall.resource))


def test_every_bad_field_is_named(firewall):
    spec = {"replicas": 5, "strategy": "Blue", "selector": {"a": "b"}, "autoUpdate": {"machineImage": True}}
    bad = machine(
        interval="0s",
        internalPrefixes=["10.0.0.1"],
        egressRules=[{"networkID": "n", "ips": ["x"]}],
        nftablesExporterURL="no url",
    )
    assert refused_fields(lambda: firewall.save({"spec": spec}, bad)).keys() == {
        *("spec.replicas", "spec.strategy", "spec.selector", "spec.autoUpdate.machineImage"),
        *(
            f"spec.template.spec.{field}"
            for field in ("interval", "internalPrefixes[0]", "egressRules[0].ips[0]", "nftablesExporterURL")
        ),
    }


@pytest.mark.parametrize(
    ("patch", "field"), [(machine(networks=[]), "networks"), (machine(interval="-1s"), "interval")]
)
def test_what_upstream_lets_through_is_refused(firewall, patch, field):
    assert list(refused_fields(lambda: firewall.save(patch))) == [f"spec.template.spec.{field}"]


def test_what_cannot_change(harness, firewall):
    firewall.save()
    firewall.until_sets(0)
    labels = {"purpose": "other"}
    change = {"spec": {"strategy": "Recreate", "selector": labels, "template": {"metadata": {"labels": labels}}}}
    changed = merge_patch(change, machine(project="x", partition="y", dnsPort=53))
    assert refused_fields(lambda: harness.act("patch", firewall.resource, changed)).keys() == {
        *("spec.strategy", "spec.selector", "spec.template.metadata"),
        *(f"spec.template.spec.{field}" for field in ("project", "partition", "dnsPort")),
    }
    firewall.report()
    assert firewall.save({"spec": {"strategy": "Recreate"}})["spec"]["strategy"] == "Recreate"


def test_the_ssh_key_defaults_from_the_operators_secret(harness, firewall, monkeypatch):
    monkeypatch.setenv("FIREWALL_SSH_KEY_SECRET", "ssh")
    [problem] = refused_fields(lambda: firewall.save(machine(sshPublicKeys=None))).values()
    assert "the Secret ssh has no id_rsa.pub" in problem
    harness.cluster.create(secret("ssh", **{"id_rsa.pub": "ssh-rsa AAAA\n"}))
    assert firewall.save()["spec"]["template"]["spec"]["sshPublicKeys"] == ["ssh-rsa AAAA"]


def test_small_changes_update_the_set_and_then_all_is_silent(harness, firewall, proxy):
    firewall.start()
    limits = [{"networkID": "internet", "rate": 10}]
    firewall.start(
        {"spec": {"replicas": 3}, "metadata": {"labels": {"a": "b"}}},
        machine(rateLimits=limits, networks=["private", "internet", "private"]),
    )
    [only] = firewall.until_sets(0).values()
    assert (only["spec"]["replicas"], only["spec"]["template"]["spec"]["rateLimits"]) == (3, limits)
    assert only["metadata"]["labels"]["a"] == "b"

    before = harness.get(firewall.resource), harness.events(firewall.resource), len(proxy.writes)
    harness.run_pass(firewall.resource)
    assert (harness.get(firewall.resource), harness.events(firewall.resource), len(proxy.writes)) == before


def test_a_rolling_update_moves_the_traffic_only_once_the_old_set_is_gone(harness, firewall):
    firewall.start().patch_set(0, HELD)
    firewall.save(machine(size="large"))
    assert firewall.until_sets(0, 1)[1]["spec"]["distance"] == 3
    assert "deletionTimestamp" not in firewall.sets()[0]["metadata"]
    assert firewall.condition("Available")[0] == "False"

    firewall.report()
    assert "deletionTimestamp" in firewall.sets()[0]["metadata"]
    assert firewall.sets()[1]["spec"]["distance"] == 3
    assert harness.condition(firewall.resource)["status"] == "False"

    firewall.patch_set(0, RELEASED)
    harness.until_ready(firewall.resource)
    assert firewall.until_sets(1)[1]["spec"]["distance"] == 0
    assert {"Create", "Delete"} <= set(reasons_of(harness.events(firewall.resource)))


def test_an_unready_set_gives_way_and_the_serving_one_stays_even_after_a_revert(firewall):
    firewall.start().save(machine(image="broken"))
    firewall.until_sets(0, 1)
    firewall.report()
    firewall.save(machine(image="firewall-ubuntu-3.0"))
    firewall.until_sets(0, 2)


def test_a_terminating_set_does_not_count_as_the_serving_one(firewall):
    firewall.start().patch_set(0, HELD)
    firewall.save(machine(size="large"))
    firewall.until_sets(0, 1)
    firewall.report()
    firewall.save(machine(size="huge"))
    assert "deletionTimestamp" not in firewall.until_sets(0, 1, 2)[1]["metadata"]
    firewall.report()
    firewall.until_sets(0, 2)


def test_recreate_scales_up_only_once_the_old_set_is_gone(harness, firewall):
    firewall.start({"spec": {"strategy": "Recreate"}}).patch_set(0, HELD)
    firewall.save(machine(image="newer"))
    firewall.until_sets(0, 1)
    firewall.report()
    assert (firewall.sets()[1]["spec"]["replicas"], firewall.sets()[1]["spec"]["distance"]) == (0, 0)
    assert firewall.condition("Progressing") == ("True", "NewFirewallSetCreated")
    firewall.patch_set(0, RELEASED)
    harness.until_ready(firewall.resource)
    assert firewall.until_sets(1)[1]["spec"]["replicas"] == 2
    assert "Recreate" in reasons_of(harness.events(firewall.resource))


@pytest.mark.parametrize(("value", "revisions"), [("true", [0, 1]), ("T", [0, 1]), ("false", [0])])
def test_roll_set_on_the_latest_set(firewall, value, revisions):
    firewall.start().patch_set(0, annotated(roll_set=value))
    firewall.until_sets(*revisions)


def test_the_roll_action_rolls_once_through_crashes(harness, firewall, crash, browser):
    firewall.start()
    page = f"/admin/resources/{firewall.resource['metadata']['uid']}"
    assert "Roll the set" in browser.get(f"{page}/").text
    assert browser.post(f"{page}/roll-set/", form_values(browser.get(f"{page}/roll-set/").text)).status_code == 302
    for _ in range(2):
        crash(harness, firewall.resource)
        harness.run_pass(firewall.resource)
    firewall.until_sets(0, 1)
    assert "annotations" not in harness.get(firewall.resource)["metadata"]


def test_a_crash_never_makes_a_second_set_nor_cuts_the_backoff_short(harness, firewall, crash, monkeypatch):
    firewall.start().save(machine(size="large"))
    crash(harness, firewall.resource)
    assert list(firewall.sets()) == [0, 1]
    monkeypatch.setenv("FIREWALL_SAFETY_BACKOFF_SECONDS", "600")
    firewall.save(machine(size="huge"))
    firewall.until_sets(0, 1)
    assert firewall.condition("Ready") == ("False", "SafetyBackoff")
    assert 590 < Work.objects.get().due_at.timestamp() - time.time() <= 601


def test_a_superseded_set_is_never_made_again(harness, firewall):
    firewall.start().save(machine(size="large"))
    firewall.until_sets(0, 1)
    for revision, left in ((0, [1]), (1, [2])):
        harness.cluster.delete(FIREWALL_SET, firewall.sets()[revision]["metadata"]["name"])
        firewall.until_sets(*left)


def test_the_deadline_passes_by_itself_and_changes_a_condition_only(harness, firewall, monkeypatch):
    firewall.start()
    monkeypatch.setenv("FIREWALL_PROGRESS_DEADLINE_SECONDS", "600")
    firewall.save(machine(image="broken"))
    harness.until(lambda: firewall.condition("Progressing") == ("True", "FirewallSetUpdated"))
    harness.advance(500)
    harness.run_pass(firewall.resource)
    assert firewall.condition("Progressing") == ("True", "FirewallSetUpdated")
    harness.advance(100)
    harness.until(lambda: firewall.condition("Progressing") == ("False", "ProgressDeadlineExceeded"))
    once = harness.condition(firewall.resource, "Progressing")
    harness.run_pass(firewall.resource)
    assert harness.condition(firewall.resource, "Progressing") == once
    firewall.until_sets(0, 1)


def test_which_changes_bring_a_pass(harness, firewall):
    firewall.start()

    def is_marked(patch):
        harness.act("patch", firewall.resource, patch)
        return bool(Work.objects.get().triggers)

    def passes_after(change):
        before = Work.objects.get().passes
        change()
        harness.settle()
        return Work.objects.get().passes - before

    for patch in (
        {"metadata": {"labels": {"a": "b"}}},
        annotated(other="x"),
        annotated(reconcile=""),
        annotated(maintain=""),
    ):
        assert is_marked(patch)
        harness.settle()
    assert harness.get(firewall.resource)["metadata"]["annotations"] == {f"{PREFIX}other": "x"}
    assert not is_marked({"metadata": {"finalizers": ["test.example/hold"]}})

    for beside, expected in (({"metadata": {"labels": {"a": "c"}}}, False), (machine(interval="20s"), True)):
        harness.act("patch", firewall.resource, annotated(maintain=""))
        Work.objects.update(triggers=[], due_at=None)
        assert (
            is_marked(beside | {"metadata": beside.get("metadata", {}) | annotated(maintain=None)["metadata"]})
            == expected
        )
    harness.settle()

    assert passes_after(lambda: firewall.patch_set(0, annotated(reconcile="", beside="1"))) == 0
    assert passes_after(lambda: firewall.patch_set(0, annotated(reconcile=None, beside="2"))) == 0
    assert passes_after(lambda: firewall.patch_set(0, annotated(beside="3"))) == 1
    assert passes_after(lambda: firewall.patch_set(0, {"status": {"unhealthyReplicas": 1}}, subresource="status")) == 1


def test_another_namespace_is_not_served(harness, firewall, proxy, monkeypatch):
    monkeypatch.setenv("FIREWALL_NAMESPACE", "elsewhere")
    harness.run_pass(firewall.save())
    assert firewall.condition("Ready") == ("False", "NamespaceNotServed")
    assert proxy.writes == []


def test_deletion_waits_for_every_set_and_then_removes_the_access(harness, firewall):
    firewall.start().patch_set(0, HELD)
    firewall.save(machine(size="large"))
    firewall.until_sets(0, 1)
    harness.act("delete", firewall.resource)
    firewall.until_sets(0)
    assert "test.example/machines" in harness.condition(firewall.resource)["message"]
    seed, shoot = (f"firewall-controller-{side}-access-{harness.namespace}" for side in ("seed", "shoot"))
    assert harness.cluster.get(ACCOUNT, seed)

    firewall.patch_set(0, RELEASED)
    harness.until(lambda: harness.get(firewall.resource) is None)
    left = [(ACCOUNT, seed, ""), (SECRET, shoot, "firewall"), (CLUSTER_ROLE, shoot, ""), (CLUSTER_BINDING, shoot, "")]
    assert [harness.cluster.get(*child) for child in left] == [None] * 4


def test_tokens_reach_the_set_and_nothing_else(harness, firewall, caplog):
    firewall.start()
    ignition = json.loads(firewall.sets()[0]["spec"]["template"]["spec"]["userdata"])
    files = {file["path"]: json.loads(unquote(file["contents"]["source"][6:])) for file in ignition["storage"]["files"]}
    seed = f"firewall-controller-seed-access-{harness.namespace}"
    token = base64.b64decode(harness.cluster.get(SECRET, seed)["data"]["token"]).decode()
    assert files["/etc/firewall-controller/.seed-kubeconfig"]["users"][0]["user"]["token"] == token
    assert files["/etc/firewall-controller/.kubeconfig"]["users"][0]["user"]["token"] not in ("", token)
    assert [rule["resources"] for rule in harness.cluster.get(ROLE, seed)["rules"]] == [
        ["firewalls", "firewalls/status"]
    ]

    [plan] = harness.plan(merge_patch(firewall.manifest, machine(userdata="my-own-ignition")))
    assert plan["changes"][0]["diff"] == [
        {"field": "spec.template.spec.userdata", "from": "[redacted]", "to": "[redacted]"}
    ]
    firewall.start(machine(userdata="my-own-ignition"))
    assert firewall.sets()[0]["spec"]["template"]["spec"]["userdata"] == "my-own-ignition"
    everything = dump() + caplog.text + json.dumps(plan)
    assert token[-40:] not in everything
    assert "my-own-ignition" not in everything


def test_a_failed_access_step_is_reported_and_the_set_is_still_synced(harness, firewall, monkeypatch):
    userdata = firewall.start().sets()[0]["spec"]["template"]["spec"]["userdata"]
    monkeypatch.setenv("FIREWALL_SHOOT_CLUSTER", "unknown")
    firewall.save({"spec": {"replicas": 3}})
    synced = firewall.until_sets(0)[0]["spec"]
    assert (synced["replicas"], synced["template"]["spec"]["userdata"]) == (3, userdata)
    assert firewall.condition("RBACProvisioned") == ("False", "Error")


def test_a_missing_definition_clears_by_itself(harness, firewall):
    name = "firewallsets.firewall.metal-stack.io"
    harness.cluster.delete(DEFINITION, name)
    harness.until(lambda: harness.cluster.get(DEFINITION, name) is None)
    firewall.save()
    harness.until(lambda: firewall.condition("Ready") == ("False", "KindNotServed"))
    assert firewall.condition("Progressing") == ("False", "FirewallSetCreateError")
    harness.cluster.install_definition(example("sandbox-definitions")[0]["spec"]["objects"][0])
    harness.until_ready(firewall.resource)
    firewall.until_sets(0)


@pytest.mark.parametrize("beside", [machine(image="newer"), annotated(maintain="")])
def test_a_roll_request_beside_another_change_makes_one_set(firewall, beside):
    firewall.start().save(annotated(roll_set="true"), beside)
    firewall.until_sets(0, 1)


def test_a_set_that_an_older_backup_does_not_know_is_adopted_and_never_doubled(harness, firewall):
    firewall.start()
    harness.until_ready(firewall.save(machine(image="second")))
    harness.until_ready(firewall.save(machine(image="third")))
    serving = firewall.until_sets(2)[2]["metadata"]["uid"]
    InventoryItem.objects.filter(kind="FirewallSet").delete()
    Resource.objects.update(memory={"highestRevision": 0})

    [plan] = harness.plan(firewall.manifest)
    assert [(change["action"], change["kind"]) for change in plan["changes"]] == [("adopt", "FirewallSet")]
    harness.run_pass(firewall.resource)
    harness.until_ready(firewall.resource)
    assert firewall.until_sets(2)[2]["metadata"]["uid"] == serving


def test_a_lost_revision_annotation_is_healed_and_costs_no_machine(harness, firewall):
    firewall.start()
    harness.until_ready(firewall.save(machine(image="second")))
    serving = firewall.until_sets(1)[1]["metadata"]["uid"]
    firewall.patch_set(1, annotated(revision=None))
    harness.settle()
    assert firewall.until_sets(1)[1]["metadata"]["uid"] == serving


def test_a_first_plan_says_that_machines_will_follow(harness, firewall):
    [plan] = harness.plan(merge_patch(firewall.manifest, {"spec": {"replicas": 2}}))
    assert "a FirewallSet of 2 machines is to be created" in plan["notes"][0]


def test_a_token_that_comes_while_the_pass_is_being_stored_brings_another(harness, firewall, monkeypatch):
    store, generate = storing.store, userdata.generate

    def too_early(deployment):
        raise Wait("no token yet")

    def store_late(finished):
        monkeypatch.setattr(userdata, "generate", generate)
        monkeypatch.setattr(storing, "store", store)
        secrets = InventoryItem.objects.filter(kind="Secret")
        for item in secrets:
            patch = {"metadata": {"annotations": {"stands-in-for": "the token"}}}
            harness.cluster.patch(SECRET, item.name, patch, item.namespace)
        holder.nudged.set()
        eventually(lambda: all("stands-in-for" in str(item.observed) for item in secrets.all()))
        store(finished)

    monkeypatch.setattr(userdata, "generate", too_early)
    monkeypatch.setattr(storing, "store", store_late)
    harness.run_pass(firewall.save())
    firewall.until_sets(0)
