"""Hooks in bundles with a source, where an edit is one generation and its render the next."""

from controlplane.documents.writing import to_yaml
from tests.sourced.support import chart, data_of, from_git, manifests, next_poll, revisions_of
from tests.support.hooks import fail, helm, hook_job, until_gone, until_reason, writes
from tests.support.objects import ADOPT, bundle, cluster_bundle, config_map

EVENTS = ("pre-install", "pre-upgrade", "pre-rollback", "pre-delete")


def objects(version):
    return [*(config_map(event, helm(event)) for event in EVENTS), config_map("app", version=version)]


def folder(version, path="deploy"):
    return {f"{path}/all.yaml": manifests(*objects(version))}


def operation_of(harness, app):
    return harness.until_ready(app)["status"]["release"]["operation"]


def test_each_change_of_the_objects_is_one_release_of_its_own_kind(harness, git, proxy):
    def written():
        harness.until_ready(app)
        next_poll(harness)
        found = [one for one in writes(proxy) if one.startswith("+")]
        proxy.requests.clear()
        return found

    git.commit(folder("1") | folder("2", "other"))
    app = harness.apply(from_git(git))
    assert written() == ["+pre-install", "+app"]
    git.commit({"README.md": "Outside the path"})
    assert (written(), len(revisions_of(app))) == ([], 2)

    [plan] = harness.plan(from_git(git, "other"))
    harness.apply(from_git(git, "other"))
    assert (plan["operation"], written()) == ("upgrade", ["+pre-upgrade", "+app"])
    # The first revision holds no objects. They came with the second.
    harness.act("rollback", app, 1)
    assert (written(), data_of(harness, "app")) == (["+pre-rollback", "+app"], {"version": "1"})
    git.commit(folder("3"))
    assert written() == ["+pre-upgrade", "+app"]

    harness.act("delete", app)
    until_gone(harness, app)
    harness.act("restore", app)
    app = harness.apply(from_git(git))
    assert written() == ["+pre-delete", "+pre-install", "+app"]


def test_a_running_release_is_adopted_without_a_hook(harness, git, proxy):
    harness.cluster.create(config_map("app", version="1"))
    git.commit(folder("1"))
    assert operation_of(harness, harness.apply(from_git(git, metadata=ADOPT))) == "adopt"
    assert {one[1:] for one in writes(proxy)} == {"app"}


def test_a_release_that_is_handed_over_meets_no_hook(harness, git):
    old = harness.until_ready(harness.apply(bundle(*objects("1"), name="old")))
    git.commit(folder("1"))
    app = harness.apply(from_git(git))
    until_reason(harness, app, "Conflict")
    harness.act("delete", old)
    assert operation_of(harness, app) == "adopt"


def test_a_chart_whose_install_hook_failed_is_rendered_for_an_install_again(harness, git, proxy):
    def commit(image):
        hook = to_yaml(hook_job("seed", helm("pre-install"), image=image))
        seed = f"{{{{ if .Release.IsInstall }}}}\n{hook}{{{{ end }}}}"
        git.commit(chart({"seed.yaml": seed, "app.yaml": to_yaml(config_map("app"))}, folder="deploy"))

    commit("app:1")
    app = harness.apply(from_git(git))
    fail(harness, "seed")
    until_reason(harness, app, "HookFailed")
    commit("app:2")
    next_poll(harness)
    harness.until_ready(app)
    assert writes(proxy) == ["+seed", "-seed", "+seed", "+app"]


def test_no_release_begins_with_the_objects_of_the_source_as_it_was(harness, git, proxy):
    def save(path, namespace):
        source = {"git": {"url": git.url, "path": path}}
        return harness.apply(cluster_bundle(source=source, namespace=namespace))

    git.commit(folder("1") | folder("2", "other"))
    app = harness.until_ready(save("deploy", harness.namespace))
    proxy.requests.clear()
    save("other", "default")
    harness.run_pass(app)
    assert (harness.condition(app)["reason"], writes(proxy)) == ("Rendering", [])


def test_a_takeover_is_not_spent_before_there_are_objects(harness, git):
    git.commit(folder("1"))
    marks = {"controlplane.internal/adopt": "takeover"}
    app = harness.apply(from_git(git, "absent", metadata={"annotations": marks}))
    harness.settle()
    assert harness.get(app)["metadata"].get("annotations") == marks
