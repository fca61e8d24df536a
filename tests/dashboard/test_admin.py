import html
import io

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.documents.writing import to_yaml
from controlplane.kinds.registry import installed
from controlplane.store.models import Resource, Revision
from tests.support.objects import (
    CLAIM,
    CONFIG_MAP,
    broker,
    bundle,
    cluster_bundle,
    config_map,
    example,
    make,
    secret,
    workload,
)
from tests.support.pages import form_values

ADD = "/admin/resources/add/"
SCRIPT = "<script>alert(1)</script>"


def page_of(resource, rest=""):
    return f"/admin/resources/{resource['metadata']['uid']}/{rest}"


def submit(browser, url, shown=None, button="save", **typed):
    values = form_values((shown or browser.get(url)).text) | {
        name.replace("__", "."): text for name, text in typed.items()
    }
    return browser.post(url, {button: ""} | values)


@pytest.mark.parametrize("mode", ["fields", "yaml"])
def test_every_kinds_example_saves_as_it_is_and_again_without_a_change(browser, mode):
    for kind in (provider.parent for provider in installed().all() if not provider.parent.internal):
        saved = submit(browser, f"{ADD}?kind={kind.name}&mode={mode}")
        assert saved.status_code == 302, kind.name
        assert submit(browser, f"{saved.url}edit/?mode={mode}").status_code == 302
    assert set(Resource.objects.values_list("revision", flat=True)) == {1}


def test_a_form_changes_only_what_was_typed_in(browser, harness):
    annotated = {"annotations": {"note": "two\nlines "}}
    injection = example("injection")[0] | {"spec": {"objects": [], "namespaceSelector": {}}}
    injection["metadata"] |= annotated
    resource = harness.apply(injection)
    assert "What becomes of the objects" in browser.get(page_of(resource, "edit/")).text
    submit(
        browser,
        page_of(resource, "edit/"),
        spec__onDeselect="Delete",
        spec__copy="- {kind: Secret, name: ca}",
        message="why",
    )
    changed = harness.get(resource)
    assert changed["spec"] == resource["spec"] | {"onDeselect": "Delete", "copy": [{"kind": "Secret", "name": "ca"}]}
    assert changed["metadata"]["annotations"] == annotated["annotations"]
    latest = Revision.objects.latest("id")
    assert (latest.author, latest.channel, latest.message) == ("ada", "admin", "why")


def test_errors_stand_at_their_fields_and_the_typing_stays(browser):
    answer = submit(browser, f"{ADD}?kind=Broker", spec__dispatcher__replicas="many", metadata__name="Bad Name")
    assert 'id="id_spec.dispatcher.replicas_error"><li>must be a whole number' in answer.text
    assert 'id="id_metadata.name_error"' in answer.text
    assert form_values(answer.text)["metadata.name"] == "Bad Name"

    text = "# mine\n" + to_yaml(broker(dispatcher={"imag": "x"}))
    answer = submit(browser, f"{ADD}?kind=Broker&mode=yaml", manifest=text)
    assert "line 8, spec.dispatcher.imag: unknown field; did you mean image?" in answer.text
    assert form_values(answer.text)["manifest"].startswith("# mine")
    assert "line 2: " in submit(browser, f"{ADD}?kind=Broker&mode=yaml", manifest="a: 1\n\tb: 2").text
    assert not Resource.objects.exists()


def test_switching_between_form_and_yaml_keeps_the_typing(browser):
    url = f"{ADD}?kind=Broker"
    as_yaml = submit(browser, url, button="x", switch="yaml", spec__publisher__image="mine:1")
    assert "image: mine:1" in form_values(as_yaml.text)["manifest"]
    assert (
        form_values(submit(browser, url, as_yaml, button="x", switch="fields").text)["spec.publisher.image"] == "mine:1"
    )


def test_an_upload_is_planned_and_a_change_after_the_plan_is_planned_again(browser, harness):
    resource = harness.until_ready(harness.apply(bundle(config_map("old"), secret("s", a="stored-password"))))
    url, upload = (
        page_of(resource, "edit/"),
        io.BytesIO(to_yaml(config_map("new")).replace("\n", "\r\n").encode("utf-16")),
    )
    upload.name = "from-powershell.yaml"
    assert "stored-password" not in browser.get(url).text
    planned = submit(browser, url, button="plan", upload=upload)
    assert "new would be created" in planned.text
    assert "old would be deleted" in planned.text
    again = submit(browser, url, planned, spec__objects=to_yaml(config_map("other")))
    assert ("other would be created" in again.text, harness.get(resource)["metadata"]["generation"]) == (True, 1)
    assert submit(browser, url, again).status_code == 302
    assert (
        "(document 2, line 7)" in submit(browser, url, spec__objects=to_yaml(config_map("a")) + "---\nkind: Pod").text
    )


def test_the_page_says_where_it_waits_and_who_caused_drift(browser, harness):
    resource = harness.apply(broker())
    harness.settle()
    text = html.unescape(browser.get(page_of(resource)).text)
    steps = text.partition('id="steps"')[2].partition("</ol>")[0]
    assert [word for word in ("Done", "Waiting", "0 of 2 replicas ready", "Skipped") if word not in steps] == []
    app = harness.until_ready(harness.apply(bundle(config_map("a", key="1"))))
    harness.cluster.patch(CONFIG_MAP, "a", {"data": {"key": "2"}})
    harness.until(lambda: "had data.key changed by someone-else and was restored" in browser.get(page_of(app)).text)
    assert "1 found drift" in browser.get("/admin/").text


def test_lists_filter_and_find_the_owner_of_an_object(browser, harness):
    harness.apply(broker("orders", {"labels": {"team": "a"}}))
    harness.until_ready(harness.apply(bundle(workload("checkout"), name="shop")))

    def found(query):
        text = browser.get(f"/admin/resources/?{query}").text
        return [name for name in ("orders", "shop") if f">{name}</a>" in text]

    for query in (
        "q=CHECK",
        "q=deployment.apps/checkout",
        f"q=Deployment {harness.namespace}/checkout",
        "kind=Bundle",
        "labels=!team",
    ):
        assert found(query) == ["shop"], query
    assert (found("labels=team=a&cluster=sandbox"), found("namespace=none"), found("q=service/checkout")) == (
        ["orders"],
        [],
        [],
    )
    assert found("state=Stalled") == []
    assert "Dispatchers" in browser.get("/admin/resources/?kind=Broker").text
    assert "labelSelector: " in browser.get("/admin/resources/?labels=a%20b").text


def test_pause_adopt_resume_compare_abandon_and_restore(browser, harness):
    harness.cluster.create(config_map("a", key="theirs"))
    resource = harness.apply(bundle(config_map("a", key="ours")))
    harness.settle()
    past_the_calendar = submit(browser, page_of(resource, "pause/"), reason="looking", until="9999-12-31T23:59-12:00")
    assert "must be a time with its zone" in past_the_calendar.text
    submit(browser, page_of(resource, "pause/"), reason="looking", until="2099-01-01T10:00")
    annotations = harness.get(resource)["metadata"]["annotations"]
    assert annotations["controlplane.internal/paused-until"] == "2099-01-01T10:00:00+00:00"
    assert "<del>theirs</del>" in browser.get(page_of(resource, "adopt/")).text
    for action in ("adopt/", "resume/", "reconcile/"):
        assert submit(browser, page_of(resource, action)).status_code == 302
    harness.until_ready(resource)
    assert "<ins>looking</ins>" in browser.get(page_of(resource, "compare/?from=1&to=3")).text

    assert f"ConfigMap {harness.namespace}/a" in browser.get(page_of(resource, "abandon/")).text
    submit(browser, page_of(resource, "abandon/"), message="moving to another tool")
    assert "abandoned" in browser.get(page_of(resource)).text
    assert page_of(resource) in browser.get("/admin/history/?q=another+TOOL").text
    assert submit(browser, page_of(resource, "restore/")).url != page_of(resource)
    assert Resource.objects.get(kind="Bundle").spec == resource["spec"]


def test_bulk_deletion_first_lists_what_goes_and_what_is_kept(browser, harness):
    claim = make(CLAIM, "data", spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
    both = [
        harness.until_ready(harness.apply(bundle(child, name=name)))
        for name, child in (("a", claim), ("b", config_map("c")))
    ]
    url = "/admin/resources/delete/?" + "&".join(f"uid={one['metadata']['uid']}" for one in both)
    asked = browser.get(url)
    assert ("data would be kept" in asked.text, "c would be deleted" in asked.text) == (True, True)
    assert not Resource.objects.exclude(deleted_at=None)
    submit(browser, url, asked)
    harness.until(lambda: not Resource.objects.exists())


def pages_about(resource):
    own = ("", "edit/", "edit/?mode=yaml", "compare/", "rollback/?revision=1", "delete/", "resume/")
    return [
        "/admin/",
        "/admin/resources/",
        "/admin/resources/?q=a",
        "/admin/history/",
        "/admin/clusters/",
        *(page_of(resource, rest) for rest in own),
    ]


def test_text_from_users_and_clusters_stays_text(browser, harness):
    harness.apply(bundle(config_map("a", key="x")))
    cause = {"annotations": {"kubernetes.io/change-cause": SCRIPT}}
    resource = harness.apply(
        bundle(config_map("a", **{"key": SCRIPT, SCRIPT: "refused by the server"}), metadata=cause)
    )
    harness.settle()
    harness.act("pause", resource, SCRIPT)
    for url in (*pages_about(resource), f"/admin/resources/?q={SCRIPT}&labels={SCRIPT}", f"/admin/history/?q={SCRIPT}"):
        answer = browser.get(url)
        assert (answer.status_code, SCRIPT in answer.text) == (200, False), url


def test_the_number_of_queries_does_not_grow(browser, harness):
    def counts():
        numbers = []
        for url in pages_about(resource)[:9]:
            with CaptureQueriesContext(connection) as queries:
                browser.get(url)
            numbers.append(len(queries))
        return numbers

    resource = harness.until_ready(harness.apply(cluster_bundle(config_map("a"), namespace=harness.namespace)))
    harness.act("patch", resource, {"metadata": {"labels": {"a": "b"}}})
    # Both sizes have trouble and events, since what is empty takes fewer queries.
    found = []
    for numbers in (range(3), range(3, 9)):
        for number in numbers:
            harness.apply(cluster_bundle(config_map("a"), name=f"rival-{number}", namespace=harness.namespace))
            harness.apply(
                cluster_bundle(
                    *(config_map(f"a{n}") for n in range(number)), config_map("a"), namespace=harness.namespace
                )
            )
        harness.settle()
        found.append(counts())
    assert found[0] == found[1]


def test_a_confirmation_holds_only_for_the_plan_that_was_shown(browser, harness):
    resource = harness.until_ready(harness.apply(bundle(config_map("a"))))
    shown = browser.get(page_of(resource, "delete/"))
    harness.until_ready(harness.apply(bundle(config_map("a"), config_map("unseen"))))
    again = submit(browser, page_of(resource, "delete/"), shown)
    assert "unseen would be deleted" in again.text
    assert not Resource.objects.exclude(deleted_at=None)
