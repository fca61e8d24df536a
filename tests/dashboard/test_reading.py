"""The pages that people read: what they say is true, and what is there can be found."""

import html
import re
from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from benchmarks.speed import installation, pages
from controlplane.clusters.models import Cluster
from controlplane.dashboard.templatetags.dashboard import moment, plainly
from controlplane.documents.values import timestamp
from controlplane.store.models import Resource, Revision
from tests.dashboard.test_matrix import make_clusters, row
from tests.support.objects import SERVICE, bundle, config_map, encoded, make, secret, workload
from tests.support.people import browser_as, person


def page_of(resource):
    return f"/admin/resources/{resource['metadata']['uid']}/"


def words(browser, url, section=None):
    text = browser.get(url).text
    text = text.partition(f'id="{section}"')[2].partition(">")[2].partition("</section>")[0] if section else text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split())


def age(resource):
    stored = Resource.objects.get(pk=resource["metadata"]["uid"])
    stored.status["conditions"][0]["lastTransitionTime"] = timestamp(timezone.now() - timedelta(minutes=5))
    Resource.objects.filter(pk=stored.pk).update(status=stored.status)


def test_a_deletion_that_a_pause_holds_is_shown_as_one(browser, harness):
    app = harness.until_ready(harness.apply(bundle(config_map("a"))))
    harness.act("pause", app, "incident", "2999-01-01T00:00:00Z")
    harness.act("delete", app)
    harness.run_due()
    said = "It was deleted, and goes at 2999-01-01T00:00:00Z. Paused: incident"
    assert f"Terminating {said}" in words(browser, page_of(app), "state")
    assert said in words(browser, "/admin/", "attention")
    assert said in words(browser, "/admin/resources/?state=Terminating")


def test_a_pass_does_not_hide_what_is_stuck_and_internal_trouble_reaches_it(browser, harness):
    waiting = harness.apply(bundle(config_map("a"), dependsOn=[{"name": "absent"}]))
    harness.settle()
    assert "Nothing is failing or stuck" in words(browser, "/admin/", "attention")
    homeless = harness.apply(bundle(config_map("a"), name="homeless", metadata={"namespace": "no-such-namespace"}))
    harness.until(lambda: "not found" in harness.condition(homeless)["message"])
    for resource in (waiting, homeless):
        age(resource)
        harness.run_pass(resource)
    said = words(browser, "/admin/", "attention")
    assert ("2 applications" in said, "absent does not exist" in said, "not found" in said) == (True,) * 3
    for url in ("", "resources/", "resources/?q=rolebindings", "applications/", "history/"):
        assert "NamespaceAccess" not in browser.get(f"/admin/{url}").text, url


def test_nothing_counts_as_healthy_while_its_cluster_is_down(browser, harness):
    app = harness.until_ready(harness.apply(bundle(config_map("a"), config_map("b"))))
    Cluster.objects.update(health="Unreachable", health_message="no route")
    harness.run_pass(app)
    assert harness.get(app)["status"]["healthy"] == 0
    assert words(browser, page_of(app), "children").startswith("Objects 2 Unknown")
    Cluster.objects.update(health="Reachable")
    harness.run_pass(app)
    assert harness.until_ready(app)["status"]["healthy"] == 2


def test_one_timeline_runs_through_deletion_and_restore(browser, harness):
    harness.apply(bundle(config_map("a", key="first")))
    earlier = harness.apply(bundle(config_map("a", key="second")))
    harness.act("delete", earlier)
    harness.until(lambda: "Gone" in browser.get(page_of(earlier)).text)
    harness.act("restore", earlier)
    home = f"/admin/resources/{Resource.objects.get(kind='Bundle').pk}/"
    assert browser.get(f"{page_of(earlier)}?entry=revision").url == f"{home}?entry=revision"
    said = words(browser, f"{home}?entry=revision", "timeline")
    assert re.findall(r"(\w+) by tester", said) == ["Restore", "Delete", "Update", "Create"]
    assert ("An earlier Bundle" in said, "Roll back" in said) == (True, False)
    assert browser_as(person("stranger", "view", namespace="other")).get(page_of(earlier)).status_code == 404


def test_search_takes_what_kubectl_takes_and_confirms_no_secret(browser, harness):
    service = make(SERVICE, "front", spec={"ports": [{"port": 80}]})
    harness.apply(bundle(config_map("c", text="old"), secret("s", key="first-password"), name="shop"))
    changed = config_map("c", text='say "Grüße" to\\all'), secret("s", key="second-password")
    app = harness.until_ready(harness.apply(bundle(workload("web"), service, *changed, name="shop")))
    harness.apply(bundle(name="other"))

    def finds(listing, text):
        return page_of(app) in browser.get(f"/admin/{listing}/", {"q": text, "entry": "revision"}).text

    found = ["deploy/web", "svc/front", "deployments/web", "deployments.apps/web", "Services", "cm c"]
    found += ["pod/web-5d9c7b8f6d-x2k4q", "web-5d9c7b8f6d-x2k4q", '"web"']
    assert [text for text in found if not finds("resources", text)] == []
    assert [text for text in ("svc/web", "sts/web", "ingresses", "%", "web-two") if finds("resources", text)] == []
    found = ["deploy/web", "svc/front", "services", "GRÜßE", "to\\all", "app:1"]
    assert [text for text in found if not finds("history", text)] == []
    guesses = ["first-password", "second-pass", encoded("second-password"), "sts/web", "%"]
    assert [text for text in guesses for listing in ("history", "resources") if finds(listing, text)] == []
    assert "All kinds 1 Bundle 1" in words(browser, "/admin/resources/?q=svc/front")
    assert "history/?q=none&amp;cluster=sandbox" in browser.get("/admin/resources/?q=none&cluster=sandbox").text


def test_a_message_names_no_step():
    assert {plainly(f"Step {name}: It waits") for name in ("apply", "wave 0", "wave -1")} == {"It waits"}


def test_the_role_plan_is_led_to_the_editor(browser):
    lists = {role: browser_as(person(role, role)).get("/admin/resources/").text for role in ("view", "plan")}
    assert [role for role, text in lists.items() if "Add a resource" in text] == ["plan"]


def test_a_time_has_its_year_and_zone():
    assert ">2030-12-31 23:30:00 UTC<" in moment("2031-01-01T01:30:00+02:00")


def test_many_applications_that_fail_in_one_cluster_alone_share_a_line(browser):
    first, second = make_clusters(2)
    failing = [row(first, f"app-{number}", state="Failing") for number in range(12)]
    Resource.objects.bulk_create([*failing, row(second, "apart", state="Stalled")])
    said = words(browser, "/admin/", "attention")
    assert ("12 applications, only in c000" in said, said.count("app-"), "apart" in said) == (True, 1, True)


def test_trouble_is_grouped_and_no_page_asks_more_of_a_larger_installation(browser, harness, superuser, proxy):
    def counts():
        found = {}
        for name, path in pages.every_page(samples).items():
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(path).status_code in (200, 302, 405, 409), name
            found[name] = len(queries)
        return found

    samples, clusters = installation.run_samples(harness, objects=2, edits=2), make_clusters(12)
    pages.add_administration(superuser, proxy.endpoint.server)
    installation.write_rows(samples, [clusters[0], *clusters[-5:]], range(10))
    few = counts()
    installation.write_rows(samples, clusters, range(100, 110))
    assert {name: (few[name], count) for name, count in counts().items() if count > few[name]} == {}

    said = words(browser, "/admin/", "attention")
    assert (said.count("The cluster c011"), said.count("cannot connect")) == (1, 0)
    assert (said.count("cannot pull the image"), "in 11 clusters" in said, "Step " in said) == (2, True, False)
    assert Revision.objects.filter(channel="fleet").exists()
    assert "through fleet" not in words(browser, "/admin/", "changes")
    local = words(browser_as(person("local", "view", cluster="c000")), "/admin/")
    assert ("cannot pull the image" in local, re.findall(r"c0(?!00)\d\d", local)) == (True, [])
