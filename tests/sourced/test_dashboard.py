"""Adding an application from a URL, and its page."""

import pytest

from controlplane.dashboard.applications import UrlForm, name_for
from controlplane.kinds.registry import installed
from controlplane.store.models import Resource
from tests.sourced.conftest import register
from tests.sourced.support import chart, data_of, from_git, next_poll
from tests.sourced.test_charts import SETTINGS, publish
from tests.support.pages import form_values
from tests.support.people import browser_as, person
from tests.support.repositories import ChartServer


@pytest.mark.parametrize(
    ("given", "source", "name"),
    [
        ({"url": "git@git.example:team/My_Shop.git"}, {"git": {"url": "git@git.example:team/My_Shop.git"}}, "my-shop"),
        (
            {"url": "https://git.example/a/b/c/-/tree/v1/apps/web?ref_type=tags"},
            {"git": {"url": "https://git.example/a/b/c", "ref": "v1", "path": "apps/web"}},
            "web",
        ),
        (
            {"url": "oci://registry.example:5000/charts/shop:1.2.3"},
            {"chart": {"repository": "oci://registry.example:5000/charts", "name": "shop", "version": "1.2.3"}},
            "shop",
        ),
        (
            {"url": "oci://registry.example/charts/shop@sha256:abc"},
            {"chart": {"repository": "oci://registry.example/charts", "name": "shop", "version": "sha256:abc"}},
            "shop",
        ),
        (
            {"url": " https://charts.example/index.yaml ", "chart": "db"},
            {"chart": {"repository": "https://charts.example", "name": "db"}},
            "db",
        ),
    ],
)
def test_a_url_as_people_copy_it_becomes_a_source(given, source, name):
    form = UrlForm([installed().by_name("Bundle").parent], given | {"kind": "Bundle"})
    assert form.is_valid()
    assert (form.source(), name_for(source)) == (source, name)


def test_from_a_url_through_the_default_values_and_the_plan_to_a_rollback(harness, git, browser):
    first = git.commit(chart({"settings.yaml": SETTINGS}, values="# Of the database.\npassword: <none>\n"))
    address = f"/admin/resources/add/?kind=Bundle&url={git.url}"
    typed = form_values(browser.get(address).text) | {"metadata.namespace": harness.namespace}
    assert "# Of the database.\npassword: &lt;none&gt;" in browser.post(address, typed | {"defaults": ""}).text
    planned = browser.post(address, typed | {"spec.source.helm.values": "password: typed", "plan": ""}).text
    assert "/settings would be created" in planned
    page = browser.post(address, form_values(planned) | {"save": ""}).url
    harness.until(lambda: data_of(harness, "settings"))
    assert data_of(harness, "settings")["url"] == "postgres://shop:typed@db"

    git.commit(chart({"settings.yaml": SETTINGS}, "1.1.0"), "Ship <b>it</b>", "Release Manager")
    next_poll(harness)
    text = browser.get(page).text
    for words in ("Ship &lt;b&gt;it", "Release Manager", "data.version", 'revision=2">Undo'):
        assert words in text
    confirming = browser.get(f"{page}rollback/?revision=2").text
    browser.post(f"{page}rollback/?revision=2", form_values(confirming))
    harness.settle()
    text = browser.get(page).text
    assert first[:12] in text
    assert "holds until the source next changes" in text

    # The form has no field for the objects, and a save of it changes nothing.
    before = Resource.objects.get(name="shop").revision
    browser.post(f"{page}edit/", form_values(browser.get(f"{page}edit/").text) | {"save": ""})
    assert Resource.objects.get(name="shop").revision == before


def test_the_editor_begins_with_the_source_and_plans_each_hook_once(harness, git, browser):
    hook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: notice, annotations: {helm.sh/hook: pre-install}}\n"
    git.commit(chart({"settings.yaml": SETTINGS, "notice.yaml": hook}))
    address = f"/admin/resources/add/?kind=ClusterBundle&url={git.url}"
    text = browser.get(address).text
    names = ["metadata.name", "spec.namespace", "spec.source.git.url", "spec.source.helm.values", "spec.dependsOn"]
    assert sorted(names, key=lambda name: text.index(f'name="{name}"')) == names
    planned = browser.post(address, form_values(text) | {"spec.namespace": harness.namespace, "plan": ""}).text
    assert "/settings would be created" in planned
    assert "ConfigMap notice" in planned
    assert "/notice would be created" not in planned


def test_a_chart_that_is_added_without_a_version_stays_at_the_one_that_was_planned(harness, browser):
    with ChartServer() as charts:
        register(charts.origin, "charts")
        publish(charts, {"settings.yaml": SETTINGS})
        address = f"/admin/resources/add/?kind=Bundle&url={charts.url}&chart=shop"
        typed = form_values(browser.get(address).text) | {"metadata.namespace": harness.namespace, "plan": ""}
        planned = form_values(browser.post(address, typed).text)
        publish(charts, {"settings.yaml": SETTINGS}, "2.0.0")
        assert browser.post(address, planned | {"save": ""}).status_code == 302
        assert harness.until(lambda: data_of(harness, "settings"))["version"] == "1.0.0"


def test_undo_takes_back_an_edit_together_with_its_render(harness, git, browser):
    git.commit(chart({"settings.yaml": SETTINGS}, folder="deploy"))
    harness.until_ready(harness.apply(from_git(git)))
    app = harness.until_ready(harness.apply(from_git(git, helm={"values": {"password": "two"}})))
    assert 'revision=2">Undo' in browser.get(f"/admin/resources/{app['metadata']['uid']}/").text


def test_default_values_are_only_for_those_who_may_deploy_there(harness, git):
    git.commit(chart({"settings.yaml": SETTINGS}, values="private: true\n"))
    browser, address = (
        browser_as(person("bo", "edit", namespace="own")),
        f"/admin/resources/add/?kind=Bundle&url={git.url}",
    )
    typed = form_values(browser.get(address).text) | {"metadata.namespace": harness.namespace, "defaults": ""}
    assert "needs the role plan" in browser.post(address, typed).text
    assert not git.requests
