"""Which hooks run when, and what waits for them."""

import re

import pytest

from controlplane.engine.models import InventoryItem
from controlplane.engine.plan import plans
from reconcilers.testing.harness import TESTER
from tests.support.hooks import (
    ARGO,
    WAVE,
    argo,
    finish,
    generated,
    helm,
    hook_job,
    stages_of,
    until_gone,
    until_reason,
    wave,
    writes,
)
from tests.support.objects import (
    ACCOUNT,
    CONFIG_MAP,
    DEFINITION,
    DEPLOYMENT,
    JOB,
    SECRET,
    bundle,
    cluster_bundle,
    config_map,
    definition,
    make,
    refused_fields,
    secret,
    workload,
)

EVENTS = [f"{when}-{what}" for what in ("install", "upgrade", "rollback", "delete") for when in ("pre", "post")]


def chart(version, **spec):
    return bundle(*(config_map(event, helm(event)) for event in EVENTS), config_map("app", version=version), **spec)


def test_install_upgrade_rollback_and_delete_each_run_their_own_hooks(harness, proxy, browser):
    app = harness.until_ready(harness.apply(bundle()))
    harness.until_ready(harness.apply(chart("1")))
    assert writes(proxy) == ["+pre-install", "+app", "+post-install"]
    proxy.requests.clear()
    harness.until_ready(harness.apply(chart("2")))
    assert writes(proxy) == ["+pre-upgrade", "+app", "+post-upgrade"]

    # Neither another generation, another order nor a deep check is a change of the objects.
    proxy.requests.clear()
    shuffled = chart("2", maxPrune=5)
    shuffled["spec"]["objects"].reverse()
    harness.until_ready(harness.apply(shuffled))
    harness.act("reconcile", app)
    harness.settle()
    assert writes(proxy) == []

    [plan] = plans.plan(TESTER, lambda batch: [batch.rollback(harness.target(app), 2)])
    assert (plan["operation"], plan["stages"][0]["name"]) == ("rollback", "pre-rollback")
    harness.act("rollback", app, 2)
    harness.apply(chart("1", maxPrune=6))
    assert harness.until_ready(app)["status"]["release"]["operation"] == "rollback"
    assert writes(proxy) == ["+pre-rollback", "+app", "+post-rollback"]

    proxy.requests.clear()
    page = browser.get(f"/admin/resources/{app['metadata']['uid']}/delete/").text
    assert re.findall("<h3>.. (.*)</h3>", page) == ["pre-delete", "delete", "post-delete", "clean up"]
    harness.act("delete", app)
    until_gone(harness, app)
    assert writes(proxy)[:3] == ["+pre-delete", "-app", "+post-delete"]
    assert [one["metadata"]["name"] for one in harness.cluster.find(CONFIG_MAP)] == []


def test_helms_hooks_run_one_at_a_time_and_go_by_their_policies(harness, proxy):
    """As in the chart of ingress-nginx."""
    policy = "before-hook-creation,hook-succeeded"
    hooks = [
        hook_job("patch", helm("post-install,post-upgrade", policy), ttlSecondsAfterFinished=0),
        hook_job("create", helm("pre-install,pre-upgrade", policy), ttlSecondsAfterFinished=0),
        make(ACCOUNT, "admission", helm("pre-install,pre-upgrade,post-install,post-upgrade", policy)),
        hook_job("last", helm("pre-install", weight=10)),
        config_map("zero", helm("pre-install", weight=-5)),
    ]
    app = harness.apply(bundle(*hooks, config_map("app")))
    assert "/create has not finished" in until_reason(harness, app, "HookRunning")
    assert writes(proxy) == ["+zero", "+admission", "+create"]
    assert stages_of(harness, app) == {"pre-install": "Waiting", "apply": "Pending", "post-install": "Pending"}
    status = harness.until_ready(app)["status"]
    assert (status["objects"], status["healthy"]) == (1, 1)
    after_the_objects = ["+admission", "+patch", "-patch", "-admission"]
    assert writes(proxy)[3:] == ["+last", "-create", "-admission", "+app", *after_the_objects]


def test_a_hook_job_is_replaced_on_upgrade_if_its_policy_allows(harness):
    def save(version):
        jobs = (
            hook_job(name, helm("pre-install,pre-upgrade", policy), image=f"app:{version}") for name, policy in named
        )
        return harness.apply(bundle(*jobs, config_map("app", version=version)))

    named = [("a-default", None), ("b-stays", "hook-failed")]
    app = harness.until_ready(save("1"))
    before = {name: harness.cluster.get(JOB, name)["metadata"]["uid"] for name, _ in named}
    save("2")
    harness.until(lambda: harness.cluster.get(JOB, "a-default")["metadata"]["uid"] != before["a-default"])
    finish(harness, "a-default")
    assert "lacks before-hook-creation" in until_reason(harness, app, "HookRemains")
    assert harness.cluster.get(JOB, "b-stays")["metadata"]["uid"] == before["b-stays"]
    assert harness.cluster.get(CONFIG_MAP, "app")["data"] == {"version": "1"}
    harness.cluster.delete(JOB, "b-stays")
    harness.until_ready(app)
    assert harness.cluster.get(JOB, "b-stays")["spec"]["template"]["spec"]["containers"][0]["image"] == "app:2"


def test_waves_wait_for_health_and_are_pruned_in_reverse(harness, proxy):
    objects = [
        config_map("post", argo("PostSync", "HookSucceeded")),
        config_map("front", wave(2)),
        hook_job("seed", argo("Sync", wave=1)),
        config_map("beside", wave(1)),
        workload("db", metadata=wave(-1)),
        config_map("pre", argo("PreSync", "HookSucceeded")),
        config_map("helms", helm("pre-install")),
    ]
    [plan] = harness.plan(bundle(*objects))
    assert [(change["stage"], change["name"]) for change in plan["changes"]] == [
        *(("PreSync", "pre"), ("wave -1", "db"), ("wave 1", "beside"), ("wave 1", "seed")),
        *(("wave 2", "front"), ("PostSync", "post")),
    ]
    assert any("/helms is not applied: beside a hook of Argo CD's" in note for note in plan["notes"])

    app = harness.apply(bundle(*objects))
    until_reason(harness, app, "Progressing", "Step wave -1")
    assert writes(proxy) == ["+pre", "+db"]
    harness.until(lambda: harness.cluster.start_pods() or harness.cluster.get(JOB, "seed"))
    assert harness.cluster.get(CONFIG_MAP, "front") is None
    harness.until_ready(app)
    assert writes(proxy)[2:] == ["+beside", "+seed", "+front", "+post", "-post", "-pre"]

    # Claimed last, and yet pruned after those of later waves.
    harness.until_ready(harness.apply(bundle(*objects[1:5], config_map("first", wave(-2)))))
    proxy.requests.clear()
    status = harness.until_ready(harness.apply(bundle(config_map("only"))))["status"]
    assert writes(proxy) == ["-seed", "+only", "-front", "-beside", "-db", "-first"]
    assert (status["objects"], "release" in status) == (1, False)


def test_a_generated_name_is_new_for_each_run_and_the_last_run_goes(harness):
    def release(version):
        hook = generated(hook_job("migrate-", argo("PreSync")))
        harness.until_ready(harness.apply(bundle(hook, hook, config_map("app", version=version))))
        return {one["metadata"]["name"] for one in harness.cluster.find(JOB)}

    first, second = release("1"), release("2")
    assert (len(first), len(second), first & second) == (2, 2, set())
    assert all(name.startswith("migrate-") for name in first | second)


def test_a_converged_bundle_with_hooks_is_silent_and_heals_no_hook(harness, proxy):
    objects = [config_map(f"c{number}", wave(number % 2)) for number in range(20)]
    app = harness.apply(
        bundle(hook_job("migrate", helm("pre-install")), config_map("h", helm("pre-install")), *objects)
    )
    harness.until_ready(app)
    harness.settle()
    assert set(InventoryItem.objects.values_list("standing", flat=True)) == {"settled"}
    before = harness.get(app), harness.runs(app), harness.events(app)
    proxy.requests.clear()
    harness.cluster.patch(CONFIG_MAP, "h", {"metadata": {"annotations": {"helm.sh/hook": "edited"}}})
    harness.cluster.delete(JOB, "migrate")
    harness.until(lambda: "migrate" not in [child["name"] for child in harness.children(app)])
    harness.run_pass(app)
    harness.act("reconcile", app)
    harness.settle()
    assert set(InventoryItem.objects.values_list("standing", flat=True)) == {"settled"}
    assert (harness.get(app), harness.runs(app), harness.events(app), proxy.writes) == (*before, [])


def test_what_a_hook_holds_is_not_lost(harness):
    group = f"{harness.namespace}.example"
    policy, keep = "before-hook-creation,hook-succeeded", {"helm.sh/resource-policy": "keep"}
    crd = definition(group)
    crd["metadata"] |= helm("pre-install,pre-upgrade", policy, **{"controlplane.internal/prune": "true"})
    hooks = [crd, config_map("kept", helm("pre-install,pre-upgrade", policy, **keep))]

    def uids():
        found = (harness.cluster.get(*ref) for ref in refs)
        return [one and one["metadata"]["uid"] for one in found]

    refs = (DEFINITION, crd["metadata"]["name"]), (CONFIG_MAP, "kept"), (SECRET, "once")
    once = secret("once", helm("pre-install"), password="drawn-on-install")
    app = harness.until_ready(harness.apply(cluster_bundle(*hooks, once, config_map("a"), namespace=harness.namespace)))
    before = uids()
    harness.until_ready(harness.apply(cluster_bundle(*hooks, config_map("b"), namespace=harness.namespace)))
    assert uids() == before
    assert all(before)
    harness.act("delete", app)
    until_gone(harness, app)
    assert uids() == [*before[:2], None]


def test_bad_annotations_are_refused_with_their_field(harness):
    objects = [
        config_map("a", wave("first")),
        config_map("b", helm("pre-install", weight="1.5")),
        config_map("c", argo("PreSinc", "Never")),
        generated(config_map("d")),
    ]
    fields = refused_fields(lambda: harness.apply(bundle(*objects)))
    assert "whole number" in fields.pop(f"spec.objects[0].metadata.annotations[{WAVE}]")
    assert "PreSync" in fields.pop(f"spec.objects[2].metadata.annotations[{ARGO}]")
    assert [field[:15] for field in fields] == [f"spec.objects[{number}]" for number in (1, 2, 3)]

    elsewhere = config_map("a", helm("pre-delete") | {"namespace": "other"})
    assert "outside the namespace" in refused_fields(lambda: harness.apply(bundle(elsewhere)))["spec.objects[0]"]

    twice = [config_map("a", helm("pre-install")), config_map("a", helm("pre-upgrade"))]
    harness.apply(bundle(*twice))
    assert list(refused_fields(lambda: harness.apply(bundle(*twice, twice[1])))) == ["spec.objects[2]"]


@pytest.mark.parametrize(
    "mark",
    [{"argocd.argoproj.io/sync-options": "Force=true, Replace=true"}, {"kustomize.toolkit.fluxcd.io/force": "Enabled"}],
)
def test_a_mark_to_force_replaces_on_an_immutable_change(harness, mark):
    for value in "12":
        harness.until_ready(
            harness.apply(bundle(config_map("a", {"annotations": mark}, v=value) | {"immutable": True}))
        )
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"v": "2"}


def test_if_not_present_creates_and_then_leaves_alone(harness):
    mark = {"annotations": {"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}}

    def save(value):
        objects = (
            config_map("a", mark, v=value, **{f"k{value}": ""}),
            workload("w", metadata=mark, image=f"app:{value}"),
        )
        return harness.until_ready(harness.apply(bundle(*objects)))

    save("1")
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"v": "theirs"}})
    save("2")
    assert harness.cluster.get(CONFIG_MAP, "a")["data"] == {"v": "theirs", "k1": ""}
    assert harness.cluster.get(DEPLOYMENT, "w")["spec"]["template"]["spec"]["containers"][0]["image"] == "app:1"
    harness.cluster.delete(CONFIG_MAP, "a")
    assert harness.until(lambda: harness.cluster.get(CONFIG_MAP, "a"))["data"]["v"] == "2"
