"""The pages about Fleets, with one cluster. The browser test has two."""

import html
import re
from unittest.mock import patch

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.accounts.access import Access
from controlplane.administration import grants
from controlplane.clusters.models import Cluster
from controlplane.fleets import registry
from controlplane.queue import subscriptions
from controlplane.store.models import Resource, Revision
from controlplane.store.revisions import OPERATOR, Author
from controlplane.store.writes import changes
from tests.dashboard.test_admin import ADD, SCRIPT, page_of, pages_about, submit
from tests.fleets.support import FLEET
from tests.sourced.conftest import register
from tests.sourced.support import from_git, manifests
from tests.support.objects import CONFIG_MAP, bundle, config_map, make, secret
from tests.support.people import browser_as, person
from tests.support.repositories import GitServer

GATED = {"name": "prod", "approval": "Required"}


def fleet(harness, version, *more, wave=GATED):
    template = bundle(config_map("settings", version=version), *more) | {"metadata": {"namespace": harness.namespace}}
    return make(FLEET, "shop", spec={"clusterSelector": {}, "template": template, "waves": [wave]})


def links(browser, url):
    """The decisions that a page offers."""
    found = re.findall(r'href="([^"]*/(approve|retry|skip|undo)/[^"]*)"', browser.get(url).text)
    return {name: html.unescape(address) for address, name in found}


def offered(harness, browser, resource, name):
    return harness.until(lambda: links(browser, page_of(resource)).get(name))


def ship(harness, browser, document):
    resource = harness.apply(document)
    submit(browser, offered(harness, browser, resource, "approve"))
    return harness.until_ready(resource)


def count(operation):
    return Revision.objects.filter(kind="Fleet", operation=operation).count()


def editor(name, **scope):
    user = person(name, "edit", kind="Fleet")
    grants.give(OPERATOR, grants.GrantSpec(user=name, role="edit", **scope))
    return user


def test_an_approval_shows_what_goes_out_and_counts_once_and_for_that_alone(browser, harness):
    resource = ship(harness, browser, fleet(harness, "one", secret("s", a="first-password")))
    harness.apply(fleet(harness, "two", secret("s", a="second-password")))
    shown = browser.get(url := offered(harness, browser, resource, "approve"))
    assert ("<del>one</del>" in shown.text, "<ins>two</ins>" in shown.text) == (True, True)
    assert "-password" not in shown.text

    harness.apply(fleet(harness, SCRIPT))
    harness.settle()
    refused = submit(browser, url, shown)
    assert (refused.status_code, "is at generation 3, not 2" in refused.text) == (409, True)

    shown = browser.get(url := offered(harness, browser, resource, "approve"))
    assert SCRIPT not in shown.text
    assert submit(browser, url, shown, message="go").status_code == 302
    assert "approve" not in links(browser, page_of(resource))
    harness.until_ready(resource)
    assert ("ada has already done that" in submit(browser, url, shown).text, count("approve")) == (True, 2)
    assert harness.cluster.get(CONFIG_MAP, "settings")["data"] == {"version": SCRIPT}
    assert "<strong>Approve</strong> wave prod, generation 3, by" in browser.get(page_of(resource)).text
    for url in (*pages_about(resource), "/admin/applications/"):
        answer = browser.get(url)
        assert (answer.status_code, SCRIPT in answer.text) == (200, False), url
        assert "(fleet)" not in answer.text.replace('value="(fleet)"', ""), url
    for rest in ("approve/", "approve/?wave=none&generation=3", "undo/?generation=x", "skip/?cluster=none", "retry/"):
        assert browser.get(page_of(resource, rest)).status_code in (400, 404, 409), rest


def test_with_a_source_the_pages_name_the_commit(browser, harness):
    with GitServer() as git:
        register(git.origin, "git")
        first = git.commit({"deploy/a.yaml": manifests(config_map("a", version="1"))})
        document = fleet(harness, "")
        document["spec"]["template"]["spec"] = from_git(git)["spec"]
        resource = ship(harness, browser, document)
        second = git.commit({"deploy/a.yaml": manifests(config_map("a", version="2"))}, "Raise the version")
        subscriptions.look_now(lambda url: True)
        shown = browser.get(url := offered(harness, browser, resource, "approve")).text
        assert "<ins>2</ins>" in browser.get(f"{url}&plan=1").text
        assert [one for one in (f"<del>{first}", f"<ins>{second}", "Raise the version") if one not in shown] == []
        source = browser.get(page_of(resource)).text.partition('id="source"')[2].partition("</section>")[0]
        assert (git.url in source, second[:12] in source) == (True, True)
        assert f"</i> {first[:7]} " in browser.get("/admin/applications/").text


def test_approval_is_offered_only_to_those_who_may_give_it(harness, superuser):
    document = fleet(harness, "1", wave=GATED | {"approval": "ByAnother"})
    with changes(Author("ada", "api", Access.of(superuser))) as batch:
        resource = {"metadata": {"uid": batch.apply(harness.target(document), document).resource.pk}}
    harness.settle()
    able = browser_as(editor("colleague", namespace=harness.namespace))
    url = offered(harness, able, resource, "approve")
    assert links(able, "/admin/") == {"approve": url}
    shown = able.get(url)
    for user in (superuser, person("viewer", "view"), editor("stranger", namespace="elsewhere")):
        unable = browser_as(user)
        assert "waits for approval of generation 1" in unable.get(page_of(resource)).text
        assert links(unable, page_of(resource)) == links(unable, "/admin/") == {}
        assert (unable.get(url).status_code, submit(unable, url, shown).status_code) == (403, 403)
    assert count("approve") == 0


@pytest.mark.parametrize("decision", ["retry", "skip", "undo"])
def test_a_halted_rollout_is_moved_on_once_however_often_the_form_is_sent(browser, harness, decision):
    resource = harness.until_ready(harness.apply(fleet(harness, "1", wave={"name": "all"})))
    assert links(browser, page_of(resource)) == {}
    harness.apply(fleet(harness, "2", config_map("bad", **{"not a key": "x"}), wave={"name": "all"}))
    harness.until(lambda: "It has halted generation 2" in browser.get(page_of(resource)).text)
    assert links(browser_as(person("viewer", "view")), page_of(resource)) == {}
    shown = browser.get(url := links(browser, page_of(resource))[decision])
    for _ in range(2):
        assert submit(browser, url, shown).status_code == 302
        harness.settle()
    assert count(decision) == 1
    words = {"retry": "</strong> by", "skip": "</strong> cluster sandbox,", "undo": "</strong> generation 2,"}
    assert decision.title() + words[decision] in browser.get(page_of(resource)).text


def test_the_cause_of_a_halt_is_shown_once_and_stays_during_a_pause(browser, harness):
    def shown():
        return browser.get(page_of(resource)).text.partition('id="body"')[0]

    resource = harness.apply(fleet(harness, "1", config_map("bad", **{"not a key": "x"}), wave={"name": "all"}))
    harness.until(lambda: "It has halted generation 1" in shown())
    assert (shown().count("data[not a key]"), 'aria-label="Skip sandbox"' in shown()) == (1, True)
    harness.act("pause", resource, "looking")
    assert "It has halted generation 1, because" in shown()


def test_a_retry_does_not_vouch_for_a_change_that_came_after_its_page(browser, harness):
    def broken(version):
        return fleet(harness, version, config_map("bad", **{"not a key": "x"}), wave={"name": "all"})

    resource = harness.apply(broken("1"))
    shown = browser.get(url := offered(harness, browser, resource, "retry"))
    harness.apply(broken("2"))
    assert ("things have changed" in submit(browser, url, shown).text, count("retry")) == (True, 0)


def test_a_member_points_to_its_fleet_and_offers_no_edit(browser, harness):
    ship(harness, browser, fleet(harness, "1"))
    resource = ship(harness, browser, fleet(harness, "2"))
    member = f"/admin/resources/{Resource.objects.get(kind='Bundle').pk}/"
    assert f'href="{member}"' in browser.get(page_of(resource)).text
    assert member not in browser_as(person("watcher", "view", kind="Fleet")).get(page_of(resource)).text
    assert f'<a href="{page_of(resource)}">Fleet shop</a>' in browser.get(member).text
    assert ">in <" not in browser.get(member).text
    local = browser_as(person("local", "edit", cluster="sandbox"))
    text = local.get(member).text + local.get(f"{member}compare/").text
    assert ("It belongs to the Fleet shop" in text, page_of(resource) in text) == (True, False)
    assert set(re.findall(rf"{member}(\w+)/", text)) == {"pause", "reconcile", "compare"}
    assert "?kind=Fleet" not in local.get(ADD).text


def test_a_fleet_is_added_found_deleted_and_restored_without_a_cluster(browser, harness):
    assert 'name="cluster"' not in browser.get(f"{ADD}?kind=Fleet").text
    url = submit(browser, f"{ADD}?kind=Fleet").url
    for listing in ("resources", "history"):
        assert url in browser.get(f"/admin/{listing}/?cluster=(fleet)").text
        assert url not in browser.get(f"/admin/{listing}/?cluster=sandbox").text
    submit(browser, f"{url}delete/")
    harness.until(lambda: "It was deleted." in browser.get(url).text)
    assert submit(browser, f"{url}restore/").status_code == 302
    assert Resource.objects.get().cluster == Cluster.fleet()


def test_a_wave_that_an_earlier_cluster_holds_says_so(browser, harness):
    resource = harness.until_ready(harness.apply(fleet(harness, "1", wave={"name": "all"})))
    rows = Resource.objects.filter(kind="Fleet")
    for held, is_shown in (({"heldBy": ["canary"]}, True), ({}, False)):
        status = rows.get().status
        status["waves"] = [{"name": "all", "phase": "Progressing", "message": "It stays behind canary"} | held]
        status["waves"][0]["clusters"] = [{"name": "sandbox", "state": "Ready"}]
        rows.update(status=status)
        assert ("<p>It stays behind canary</p>" in browser.get(page_of(resource)).text) == is_shown


def test_the_overview_costs_the_same_however_many_fleets_wait_for_approval(browser, harness):
    def cost_with(names):
        for name in names:
            document = fleet(harness, "1")
            document["metadata"]["name"] = name
            offered(harness, browser, harness.apply(document), "approve")
        harness.settle()
        # Django does not see this one's query.
        with CaptureQueriesContext(connection) as queries, patch.object(registry, "query", wraps=registry.query) as raw:
            return browser.get("/admin/").text.count("/approve/"), len(queries) + raw.call_count

    (few, cost), many = cost_with("a"), cost_with("bcd")
    assert (few, many) == (1, (4, cost))
