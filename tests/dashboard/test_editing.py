"""The editor: merging, typed secrets, drafts and many documents."""

import html
import json
from unittest.mock import patch

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.http import QueryDict
from django.urls import reverse

from controlplane import crypto
from controlplane.dashboard.schema_form import SchemaForm
from controlplane.diffing.merging import merged
from controlplane.documents import reading
from controlplane.documents.writing import to_yaml
from controlplane.store.models import Resource, Revision, SealedValue
from tests.dashboard.test_admin import ADD, page_of, submit
from tests.support.objects import SECRET, broker, bundle, config_map, encoded, example, secret
from tests.support.pages import form_values
from tests.support.people import browser_as, person

PASSWORD = "hunter2-typed"
LOGIN = "# mine\napiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"


def manifests(*objects):
    return "---\n".join(map(to_yaml, objects))


def named(*names, **values):
    return {"items": [{"name": name, "value": values.get(name, 0)} for name in names]}


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "with_mine", "with_theirs"),
    [
        (named(*"ab"), named(*"axb"), named(*"aby", a=1), named(*"axby", a=1), None),
        (named(*"abc"), named(*"cab"), named(*"ab", b=1), named(*"ab", b=1), None),
        (named(*"ab"), named(*"ab", b=1), named("a"), named(*"ab", b=1), named("a")),
        ({"labels": {"a": "1"}}, {"labels": {"a": "1", "b": "2"}}, {}, {"labels": {"b": "2"}}, None),
        ({"a": [1]}, {"a": [1, 2], "b": 1}, {"a": [3]}, {"a": [1, 2], "b": 1}, {"a": [3], "b": 1}),
        ({"a": 1}, {"a": 2}, {"a": 2}, {"a": 2}, None),
    ],
)
def test_a_merge_takes_both_sides_changes(base, mine, theirs, with_mine, with_theirs):
    assert merged(base, mine, theirs) == (with_mine, with_theirs or with_mine)


@pytest.mark.parametrize("mode", ["fields", "yaml"])
def test_only_what_was_changed_is_saved(browser, harness, mode):
    resource = harness.apply(bundle(config_map("a", one="1", two="1")))
    harness.act("pause", resource, "looking")
    opened = browser.get(url := page_of(resource, f"edit/?mode={mode}"))
    assert f"Edit Bundle {harness.namespace}/app in sandbox" in opened.text
    harness.act("resume", resource)
    harness.apply(bundle(config_map("a", one="1", two="theirs"), config_map("b")))
    field = "manifest" if mode == "yaml" else "spec.objects"
    typed = {field: form_values(opened.text)[field].replace('one: "1"', "one: mine")}
    planned = submit(browser, url, opened, "plan", **typed)
    assert "Those changes are kept" in planned.text
    assert submit(browser, url, planned).status_code == 302
    saved = harness.get(resource)
    assert saved["spec"]["objects"] == [config_map("a", one="mine", two="theirs"), config_map("b")]
    assert "annotations" not in saved["metadata"]


@pytest.mark.parametrize(("mode", "field"), [("fields", "spec.objects"), ("yaml", "manifest")])
def test_a_request_parses_the_text_once(browser, harness, mode, field):
    opened = browser.get(url := page_of(harness.apply(bundle(config_map("a", one="old"))), f"edit/?mode={mode}"))
    typed = {field: form_values(opened.text)[field].replace("one: old", "one: typed")}
    for button in ({"keep": "check"}, {"plan": ""}, {"save": ""}):
        with patch.object(reading, "YamlReader", wraps=reading.YamlReader) as reader:
            assert browser.post(url, form_values(opened.text) | typed | button).status_code in (200, 302)
        assert sum("one: typed" in call.args[0] for call in reader.call_args_list) == 1


@pytest.mark.parametrize(("side", "image"), [("mine", "mine:1"), ("theirs", "theirs:2")])
def test_a_conflict_waits_for_a_choice_that_holds_for_it_alone(browser, harness, side, image):
    opened = browser.get(url := page_of(resource := harness.apply(broker()), "edit/"))

    def choose(shown):
        value = side + " " + shown.text.partition(f'value="{side} ')[2].partition('"')[0]
        return submit(browser, url, shown, "plan", side=value)

    harness.act("patch", resource, {"spec": {"publisher": {"image": "theirs:1"}}})
    first = submit(browser, url, opened, spec__publisher__image="mine:1", spec__dispatcher__image="also:1")
    assert "<del>theirs:1</del><ins>mine:1</ins>" in first.text
    harness.act("patch", resource, {"spec": {"publisher": {"image": "theirs:2"}}})
    second = choose(first)
    assert ("<del>theirs:2</del><ins>mine:1</ins>" in second.text, 'name="save"' in second.text) == (True, False)
    assert submit(browser, url, choose(second)).status_code == 302
    spec = harness.get(resource)["spec"]
    assert (spec["publisher"]["image"], spec["dispatcher"]["image"]) == (image, "also:1")


def test_save_says_why_it_only_planned_and_counts_once(browser, harness):
    url = page_of(resource := harness.apply(broker()), "edit/")
    planned = submit(browser, url, button="plan", spec__publisher__image="mine:1")
    again = submit(browser, url, planned, spec__publisher__image="mine:2")
    assert "you changed something after the plan was shown" in again.text
    harness.act("pause", resource, "looking")
    last = submit(browser, url, again)
    assert "the resource changed after the plan was shown" in last.text
    assert [submit(browser, url, last).status_code for _ in range(2)] == [302, 302]
    assert Revision.objects.filter(channel="admin").count() == 1
    assert browser.get(page_of(resource)).text.count("orders configured.") == 1


@pytest.mark.parametrize(
    ("text", "mended", "stored"),
    [
        (f"{LOGIN}stringData:\n  # é🙂\n  key: {PASSWORD} # why\n", None, PASSWORD),
        (f"{LOGIN}stringData:\n  key: |\n    {PASSWORD}\n    more\ntype: Opaque\n", None, f"{PASSWORD}\nmore\n"),
        (f"{LOGIN}stringData:\n  other: &a {PASSWORD}\n  key: *a\n", None, PASSWORD),
        (json.dumps(secret("login", key=PASSWORD)), None, PASSWORD),
        (f"{LOGIN}stringData:\nkey: {PASSWORD}\n", ("\nkey:", "\n  key:"), PASSWORD),
        (f"{LOGIN}stringData:\n  key: {PASSWORD}\ntipe: ''\n", ("tipe: ''", ""), PASSWORD),
        (f"{LOGIN.replace('Secret', 'Secrte')}stringData:\n  key: {PASSWORD}\n", ("Secrte", "Secret"), PASSWORD),
        (f"{LOGIN}stringData:\n\tkey: '{PASSWORD}'\n", ("\t", "  "), PASSWORD),
    ],
)
def test_a_typed_secret_never_comes_back_and_is_saved_as_typed(browser, harness, text, mended, stored):
    url = page_of(resource := harness.apply(bundle(config_map("a"))), "edit/")
    shown = submit(browser, url, button="plan", spec__objects=text)
    pages, back = [shown], form_values(shown.text)["spec.objects"]
    assert ("cp-invalid" in shown.text) == bool(mended)
    assert "# mine" in back or "&a" in text or "\t" in text or text.startswith("{")
    pages.append(submit(browser, url, shown, "x", switch="yaml", spec__objects=back.replace(*mended or ("", ""))))
    pages.append(submit(browser, url, pages[-1], "x", switch="fields"))
    assert [PASSWORD in one.text for one in pages] == [False] * 3
    assert not SealedValue.objects.exists()
    assert submit(browser, url, pages[-1]).status_code == 302
    harness.until_ready(resource)
    assert harness.cluster.get(SECRET, "login")["data"]["key"] == encoded(stored)


def test_a_secret_that_is_typed_in_the_yaml_tab_never_comes_back(browser, harness):
    url = page_of(resource := harness.apply(bundle(config_map("a"))), "edit/?mode=yaml")
    shown = submit(browser, url, button="plan", manifest="# mine\n" + to_yaml(bundle(secret("s", key=PASSWORD))))
    assert (PASSWORD in shown.text, form_values(shown.text)["manifest"][:6]) == (False, "# mine")
    assert submit(browser, url, shown).status_code == 302
    harness.until_ready(resource)
    assert harness.cluster.get(SECRET, "s")["data"]["key"] == encoded(PASSWORD)


def test_a_reference_opens_for_its_typist_and_in_a_secret_field_alone(browser, harness):
    url = page_of(harness.apply(bundle(config_map("a"))), "edit/")
    shown = submit(browser, url, button="plan", spec__objects=to_yaml(secret("s", key=PASSWORD)))
    moved = form_values(shown.text)["spec.objects"].replace("Secret", "ConfigMap").replace("stringData", "data")
    for answer in (
        submit(browser, url, shown, "plan", spec__objects=moved),
        submit(browser_as(person("bo", "edit")), url, shown, "plan"),
    ):
        assert ("type the value again" in answer.text, PASSWORD in answer.text) == (True, False)


def test_userdata_has_many_lines_and_is_sealed_beside_an_unreadable_field(browser):
    url, name = f"{ADD}?kind=FirewallDeployment", "spec.template.spec.userdata"
    assert f'<textarea name="{name}"' in browser.get(url).text
    answer = submit(browser, url, metadata__labels="a: [", **{name: f"one\r\n{PASSWORD}"})
    assert (PASSWORD in answer.text, form_values(answer.text)[name][:7]) == (False, "sealed:")


def test_an_upload_that_cannot_be_read_replaces_nothing(browser):
    upload = SimpleUploadedFile("s.yaml", f"{LOGIN}stringData:\n\tkey: {PASSWORD}\n".encode())
    answer = submit(browser, f"{ADD}?kind=Bundle", upload=upload, spec__objects="# typed\n")
    assert ("s.yaml: document 1, its line 6" in answer.text, PASSWORD in answer.text) == (True, False)
    assert form_values(answer.text)["spec.objects"] == "# typed\r\n"


def test_a_draft_is_its_typists_alone_and_outlives_the_resource(browser, harness):
    opened = browser.get(url := page_of(resource := harness.apply(bundle(config_map("a"))), "edit/"))
    draft = submit(browser, url, opened, "keep", spec__objects=to_yaml(secret("s", key=PASSWORD))).json()["draft"]
    assert crypto.decrypt(draft).startswith(b"editor draft")
    assert "can no longer be read" in browser_as(person("bo", "edit")).post(url, {"restore": draft}).text
    harness.act("abandon", resource)
    restored = browser.post(url, {"restore": draft})
    assert ("has been deleted" in restored.text, PASSWORD in restored.text) == (True, False)
    assert submit(browser, url, restored).status_code == 302
    assert [one["kind"] for one in Resource.objects.get(kind="Bundle").spec["objects"]] == ["Secret"]


def test_the_active_tab_keeps_comments(browser):
    answer = submit(browser, f"{ADD}?kind=Broker&mode=yaml", button="x", switch="yaml", manifest="# mine\nkind: Broker")
    assert form_values(answer.text)["manifest"].startswith("# mine")


@pytest.mark.parametrize(
    ("kind", "documents", "stored"),
    [
        ("Bundle", [config_map("a"), config_map("b")], {"example": ["a", "b"]}),
        ("Bundle", [config_map("b"), bundle(config_map("a"))], {"app": ["a", "b"]}),
        ("Broker", [broker(), bundle(config_map("a"))], {"orders": [], "app": ["a"]}),
        ("NamespaceInjection", [config_map("a"), config_map("b")], {"example": ["a", "b"]}),
    ],
)
def test_many_documents_in_the_yaml_tab(browser, kind, documents, stored):
    url = f"{ADD}?kind={kind}&mode=yaml"
    assert submit(browser, url, submit(browser, url, button="plan", manifest=manifests(*documents))).status_code == 302
    rows = Resource.objects.exclude(kind="NamespaceAccess")
    assert {row.name: [one["metadata"]["name"] for one in row.spec.get("objects", [])] for row in rows} == stored


def test_an_injections_objects_are_manifests_and_none_differs_from_an_empty_list(browser, harness):
    url = page_of(resource := harness.apply(example("injection")[0]), "edit/")
    submit(browser, url, spec__objects=manifests(config_map("a"), config_map("b")))
    assert harness.get(resource)["spec"]["objects"] == [config_map("a"), config_map("b")]
    submit(browser, url, spec__objects="")
    assert "objects" not in harness.get(resource)["spec"]


def test_a_fault_in_a_later_document_is_marked_at_its_line(browser):
    text = manifests(bundle(), config_map("a", key=1))
    line = text.splitlines().index("  key: 1") + 1
    answer = html.unescape(submit(browser, f"{ADD}?kind=Bundle&mode=yaml", manifest=text).text)
    assert f"document 2, line {line}, spec.objects[0].data.key: must be text" in answer


def test_a_list_of_an_enum_is_checkboxes(browser):
    assert 'type="checkbox" name="spec.events"' in browser.get(reverse("admin:add_notifier")).text
    schema = {"properties": {"events": {"type": "array", "items": {"type": "string", "enum": ["a", "b", "c"]}}}}
    assert str(SchemaForm(schema, {"events": ["c", "a"]})["events"]).count("checked") == 2
    for sent, events in (("events=a&events=c", ["c", "a"]), ("events=a&events=b", ["a", "b"]), ("x=1", None)):
        assert SchemaForm(schema, {"events": ["c", "a"]}, QueryDict(sent)).document().get("events") == events


def test_the_role_plan_previews_and_cannot_save(harness):
    resource = harness.until_ready(harness.apply(bundle(config_map("a", key="1"), secret("s", key=PASSWORD))))
    browser, url = browser_as(person("pat", "plan")), page_of(resource, "edit/")
    text = form_values(browser.get(url).text)["spec.objects"].replace('"1"', "two")
    planned = submit(browser, url, button="plan", spec__objects=text)
    assert ("<ins>two</ins>" in planned.text, 'name="save"' in planned.text) == (True, False)
    assert "needs the role edit" in submit(browser, url, planned).text
    assert harness.get(resource)["metadata"]["generation"] == 1


@pytest.mark.parametrize("indent", ["  ", ""])
def test_a_secret_that_was_typed_beside_a_conflict_is_no_part_of_it(browser, harness, indent):
    opened = browser.get(url := page_of(harness.apply(bundle(config_map("a", key="1"))), "edit/"))
    harness.apply(bundle(config_map("a", key="theirs")))
    typed = f"{to_yaml(config_map('a', key='mine'))}---\n{LOGIN}stringData:\n{indent}key: {PASSWORD}\n"
    text = submit(browser, url, opened, "plan", spec__objects=typed).text
    conflict = text.partition('id="conflict"')[2].partition("</section>")[0]
    assert PASSWORD not in text
    assert ("<del>theirs</del><ins>mine</ins>" in conflict, "Secret" in conflict) == (True, False)


def test_a_save_after_a_deletion_asks_again_and_keeps_the_edits_before_it(browser, harness):
    url = page_of(harness.apply(bundle(config_map("a", one="1", two="1"))), "edit/")
    planned = submit(browser, url, button="plan", spec__objects=manifests(config_map("a", one="mine", two="1")))
    harness.act("abandon", harness.apply(bundle(config_map("a", one="1", two="theirs"))))
    again = submit(browser, url, planned)
    assert ("has been deleted" in again.text, Resource.objects.filter(kind="Bundle").count()) == (True, 0)
    assert submit(browser, url, again).status_code == 302
    assert Resource.objects.get(kind="Bundle").spec["objects"] == [config_map("a", one="mine", two="theirs")]


@pytest.mark.parametrize(
    ("line", "is_told"),
    [("key: a # why", True), ("# why", True), ("key: 'a # b'", False), ("key: |\n    #!/bin/sh", False)],
)
def test_a_switch_of_tabs_says_when_it_drops_comments(browser, line, is_told):
    text = f"{to_yaml(config_map('a', first='é🙂'))}  {line}\n"
    answer = submit(browser, f"{ADD}?kind=Bundle", button="x", switch="yaml", spec__objects=text)
    assert ("manifest" in form_values(answer.text), "Your comments" in answer.text) == (True, is_told)
