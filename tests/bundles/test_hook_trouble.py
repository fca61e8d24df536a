"""Hooks that fail, hang, or meet a crash, a pause or what is not ours."""

from importlib import import_module

from django.db import connection

from controlplane.engine.reconcile.pruning import Pruner
from controlplane.queue.leases import Interrupted
from controlplane.store.models import Resource
from reconcilers.testing import eventually
from tests.support.hooks import (
    RETRY,
    SKIP,
    argo,
    fail,
    finish,
    helm,
    hook_job,
    pod_of,
    stages_of,
    until_gone,
    until_reason,
    wave,
    writes,
)
from tests.support.objects import (
    ACCOUNT,
    ADOPT,
    CONFIG_MAP,
    JOB,
    NAMESPACE,
    SECRET,
    bundle,
    config_map,
    encoded,
    make,
    reasons_of,
    secret,
    workload,
)

ALWAYS = "pre-install,pre-upgrade"


def migration(version, *more, image="app:1", metadata=None):
    hook = hook_job("migrate", helm(ALWAYS), image=image)
    return bundle(hook, config_map("app", version=version), *more, metadata=metadata)


def test_a_stuck_hook_holds_the_release_which_is_healed_until_a_newer_one_replaces_it(harness, browser):
    app = harness.until_ready(harness.apply(migration("1", secret("s", password="the-first"), config_map("old"))))
    harness.apply(migration("2", image="app:broken"))
    harness.apply(migration("3", secret("s", password="the-third"), image="app:broken"))
    until_reason(harness, app, "HookRunning")
    finish(harness, "migrate")
    harness.advance(10)
    until_reason(harness, app, "HookRunning", "ImagePullBackOff")
    assert harness.get(app)["status"]["healthy"] == 2
    page = browser.get(f"/admin/resources/{app['metadata']['uid']}/").text
    assert all(words in page for words in ("pre-upgrade", "ImagePullBackOff", "Skip the hook"))

    harness.cluster.patch(CONFIG_MAP, "app", {"data": {"version": "tampered"}})
    harness.cluster.delete(SECRET, "s")
    harness.cluster.delete(CONFIG_MAP, "old")
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "app")["data"] == {"version": "1"})
    assert harness.until(lambda: harness.cluster.get(SECRET, "s"))["data"] == {"password": encoded("the-first")}
    harness.until(lambda: harness.cluster.get(CONFIG_MAP, "old"))

    harness.until_ready(harness.apply(migration("4")))
    assert harness.cluster.get(CONFIG_MAP, "app")["data"] == {"version": "4"}
    assert harness.cluster.get(CONFIG_MAP, "old") is None
    assert "Skip the hook" not in browser.get(f"/admin/resources/{app['metadata']['uid']}/").text


def test_what_waits_for_a_wave_or_a_dependency_is_healed_to_what_was_last_applied(harness):
    def is_healed():
        harness.cluster.delete(CONFIG_MAP, "late")
        return harness.until(lambda: harness.cluster.get(CONFIG_MAP, "late"))["data"] == {"version": "1"}

    app = harness.until_ready(harness.apply(bundle(config_map("late", version="1"))))
    harness.apply(bundle(config_map("late", version="2"), dependsOn=[{"name": "absent"}]))
    until_reason(harness, app, "DependencyNotReady")
    assert is_healed()
    harness.apply(bundle(workload("db"), config_map("late", wave(1), version="3")))
    until_reason(harness, app, "Progressing", "wave 0")
    assert is_healed()


def test_a_failed_hook_says_why_and_runs_again_only_on_request(harness, proxy):
    policy = "hook-succeeded,hook-failed"
    hooks = make(ACCOUNT, "account", helm(ALWAYS, policy)), hook_job("migrate", helm(ALWAYS, policy))
    app = harness.apply(bundle(*hooks, config_map("app")))
    fail(harness, "migrate")
    message = until_reason(harness, app, "HookFailed")
    assert all(words in message for words in ("/migrate has failed", "exited with code 3", RETRY))
    harness.act("reconcile", app)
    harness.settle()
    one_try = ["+account", "+migrate", "-migrate", "-account"]
    assert (writes(proxy), stages_of(harness, app)["pre-install"]) == (one_try, "Failed")

    assert reasons_of(harness.events(app)).count("HookFailed") == 1
    harness.act("annotate", app, {RETRY: "true"})
    assert "annotations" not in harness.until_ready(app)["metadata"]
    assert writes(proxy) == [*one_try, *one_try, "+app"]


def test_sync_fail_hooks_run_once_after_a_failure(harness, proxy):
    hooks = hook_job("check", argo("PostSync")), config_map("alert", argo("SyncFail", "HookSucceeded"))
    app = harness.apply(bundle(*hooks, config_map("app")))
    fail(harness, "check")
    until_reason(harness, app, "HookFailed")
    harness.run_pass(app)
    assert stages_of(harness, app) == {"apply": "Done", "PostSync": "Failed", "SyncFail": "Done"}
    assert writes(proxy) == ["+app", "+check", "+alert", "-alert"]
    harness.apply(bundle(*hooks, config_map("app") | {"data": {"no key": ""}}))
    until_reason(harness, app, "InvalidObject")
    assert writes(proxy)[-2:] == ["+alert", "-alert"]


def test_skipping_a_failed_hook_spares_the_one_that_runs_beside_it(harness):
    app = harness.apply(bundle(*(hook_job(name, argo("PreSync")) for name in "ab"), config_map("app")))
    fail(harness, "a")
    until_reason(harness, app, "HookFailed")
    harness.act("annotate", app, {SKIP: "true"})
    until_reason(harness, app, "HookRunning", "/b ")
    [hooks, _] = (stage["hooks"] for stage in harness.until_ready(app)["status"]["release"]["stages"])
    assert [hook["state"] for hook in hooks] == ["Skipped", "Succeeded"]


def test_no_delete_hook_runs_before_a_deletion_is_confirmed(harness, proxy):
    marked = config_map("app", {"annotations": {"argocd.argoproj.io/sync-options": "Delete=confirm"}})
    app = harness.until_ready(harness.apply(bundle(config_map("goodbye", argo("PreDelete")), marked)))
    harness.act("delete", app)
    until_reason(harness, app, "PruneNeedsConfirmation")
    assert writes(proxy) == ["+app"]
    harness.act("confirm", app)
    until_gone(harness, app)
    assert writes(proxy) == ["+app", "+goodbye", "-app", "-goodbye"]


def test_an_install_that_is_overtaken_still_runs_its_post_hooks(harness, proxy):
    hooks = [config_map(event, helm(event)) for event in ("pre-install", "post-install", "pre-upgrade")]
    app = harness.apply(bundle(*hooks, workload("web", image="app:broken")))
    until_reason(harness, app, "Progressing")
    harness.until_ready(harness.apply(bundle(*hooks, workload("web"))))
    assert writes(proxy) == ["+pre-install", "+web", "+pre-upgrade", "+web", "+post-install"]


def test_a_hook_with_a_ttl_of_zero_runs_once_through_crashes_and_with_nobody_watching(harness, proxy, crash):
    app = harness.until_ready(harness.apply(bundle(config_map("app"))))
    harness.stop_watching()
    harness.apply(bundle(hook_job("migrate", helm(ALWAYS), ttlSecondsAfterFinished=0), config_map("app", new="yes")))
    proxy.requests.clear()
    for _ in range(2):
        crash(harness, app)
    eventually(
        lambda: harness.cluster.start_pods() or "completionTime" in harness.cluster.get(JOB, "migrate")["status"]
    )
    crash(harness, app)
    eventually(lambda: harness.cluster.get(JOB, "migrate") is None)
    harness.run_pass(app)
    assert harness.condition(app)["status"] == "True"
    assert [one for one in writes(proxy) if one != "+app"] == ["+migrate", "~migrate"]
    assert [child["name"] for child in harness.children(app)] == ["app"]


def test_a_hook_that_is_deleted_before_its_end_has_failed(harness):
    app = harness.apply(migration("1"))
    pod_of(harness, "migrate")
    harness.cluster.delete(JOB, "migrate")
    until_reason(harness, app, "HookFailed", "deleted before it finished")
    assert harness.cluster.get(JOB, "migrate") is None


def test_a_pause_starts_no_hook_and_loses_no_ending(harness, proxy):
    app = harness.until_ready(harness.apply(bundle(config_map("app"))))
    harness.act("pause", app, "A freeze")
    proxy.requests.clear()
    harness.apply(migration("2"))
    until_reason(harness, app, "Paused", "/migrate is yet to run")
    assert writes(proxy) == []
    harness.act("resume", app)
    pod_of(harness, "migrate")
    harness.act("pause", app, "Another")
    finish(harness, "migrate")
    until_reason(harness, app, "Paused", "/app")
    harness.cluster.delete(JOB, "migrate")
    harness.settle()
    harness.act("resume", app)
    harness.until_ready(app)
    assert writes(proxy) == ["+migrate", "+app"]


def test_a_running_release_meets_no_hook_until_its_next_upgrade(harness, proxy):
    def objects(version):
        return [*migration(version)["spec"]["objects"], config_map("goodbye", helm("pre-delete"))]

    for manifest in objects("1")[:2]:
        harness.cluster.create(manifest)
    pod_of(harness, "migrate")
    helms = harness.cluster.get(JOB, "migrate")["metadata"]["uid"]
    app = harness.apply(bundle(*objects("1")))
    until_reason(harness, app, "Conflict", "/app exists and is not ours")
    harness.act("delete", app)
    until_gone(harness, app)
    assert writes(proxy) == []

    [plan] = harness.plan(bundle(*objects("1"), metadata=ADOPT))
    assert (plan["operation"], {change["action"] for change in plan["changes"]}) == ("adopt", {"adopt"})
    harness.until_ready(harness.apply(bundle(*objects("1"), metadata=ADOPT)))
    assert harness.cluster.get(JOB, "migrate")["metadata"]["uid"] == helms
    harness.until_ready(harness.apply(bundle(*objects("2"))))
    assert harness.cluster.get(JOB, "migrate")["metadata"]["uid"] != helms


def test_someone_elses_object_of_a_hooks_name_is_replaced_only_with_leave_to_adopt(harness):
    theirs = harness.cluster.create(hook_job("migrate", None))["metadata"]["uid"]
    # The Job controller loses track of a name that changes hands while it creates the first pod.
    pod_of(harness, "migrate")
    app = harness.apply(migration("1"))
    until_reason(harness, app, "Conflict", "/migrate exists and is not ours")
    assert harness.cluster.get(JOB, "migrate")["metadata"]["uid"] == theirs
    status = harness.until_ready(harness.apply(migration("1", metadata=ADOPT)))["status"]
    assert status["release"]["operation"] == "install"
    assert harness.cluster.get(JOB, "migrate")["metadata"]["uid"] != theirs


def test_a_stuck_delete_hook_names_the_way_out(harness):
    hooks = hook_job("backup", argo("PreDelete")), hook_job("sweep", argo("PostDelete"))
    app = harness.until_ready(harness.apply(bundle(*hooks, config_map("app"))))
    harness.act("delete", app)
    assert SKIP in until_reason(harness, app, "HookRunning", "/backup")
    assert harness.cluster.get(CONFIG_MAP, "app")
    harness.act("annotate", app, {SKIP: "true"})
    until_reason(harness, app, "HookRunning", "/sweep")
    harness.settle()
    assert [one["metadata"]["name"] for one in harness.cluster.find(JOB) + harness.cluster.find(CONFIG_MAP)] == [
        "sweep"
    ]
    until_gone(harness, app)
    assert harness.cluster.find(JOB) == []


def test_delete_hooks_do_not_hold_a_bundle_whose_namespace_is_going(harness):
    app = harness.until_ready(harness.apply(bundle(hook_job("backup", helm("pre-delete")), config_map("app"))))
    harness.cluster.delete(NAMESPACE, harness.namespace)
    harness.act("delete", app)
    harness.until(lambda: harness.get(app) is None)
    assert "HookSkipped" in [event["reason"] for event in harness.events(app)]


def test_a_skip_counts_once_in_a_pass_that_is_cut_short(harness, monkeypatch):
    def interrupt(self):
        raise Interrupted

    app = harness.apply(bundle(*(hook_job(name, helm(ALWAYS)) for name in "ab"), config_map("app")))
    fail(harness, "a")
    until_reason(harness, app, "HookFailed")
    harness.act("annotate", app, {SKIP: "true"})
    with monkeypatch.context() as patch:
        patch.setattr(Pruner, "hand_over_undeclared", interrupt)
        harness.run_pass(app)
    harness.run_pass(app)
    [hooks, _] = (stage["hooks"] for stage in harness.get(app)["status"]["release"]["stages"])
    assert [hook["state"] for hook in hooks] == ["Skipped", "Running"]


def test_a_hooks_object_goes_to_the_bundle_that_names_it_now(harness):
    account = make(ACCOUNT, "account", helm(ALWAYS))
    harness.until_ready(harness.apply(bundle(account, config_map("a"), name="old")))
    app = harness.apply(bundle(account, config_map("b")))
    until_reason(harness, app, "Conflict")
    harness.apply(bundle(config_map("a"), name="old"))
    assert harness.until_ready(app)["status"]["release"]["operation"] == "install"


def test_a_change_that_waits_while_the_product_is_upgraded_still_runs_its_hooks(harness, proxy):
    def save(name, version, **spec):
        hook = config_map(f"{name}-hook", helm("pre-upgrade"))
        return harness.apply(bundle(hook, config_map(name, version=version), name=name, **spec))

    paused, _, unchanged = (harness.until_ready(save(name, "1")) for name in ("paused", "needy", "unchanged"))
    for app in (paused, unchanged):
        harness.act("pause", app, "A freeze")
    save("paused", "2")
    save("needy", "2", dependsOn=[{"name": "later"}])
    harness.cluster.delete(CONFIG_MAP, "unchanged")
    until_reason(harness, unchanged, "Paused")
    harness.settle()

    Resource.objects.update(memory={})
    with connection.cursor() as cursor:
        cursor.execute(import_module("controlplane.engine.migrations.0006_releases").Migration.operations[0].sql)
    proxy.requests.clear()
    for app in (paused, unchanged):
        harness.act("resume", app)
    harness.apply(bundle(name="later"))
    harness.settle()
    assert sorted(writes(proxy)) == ["+needy", "+needy-hook", "+paused", "+paused-hook", "+unchanged"]
