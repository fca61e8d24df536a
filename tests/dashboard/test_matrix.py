"""The matrix reads rows alone, so these are inserted in bulk."""

import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.clusters.models import Cluster
from controlplane.store.models import Resource
from tests.support.people import browser_as, person

MATRIX = "/admin/applications/"
COMMIT = "0123456789abcdef" * 2 + "01234567"


def make_clusters(count):
    labels = [{"env": "prod" if number else "staging"} for number in range(count)]
    return Cluster.objects.bulk_create(Cluster(name=f"c{n:03}", labels=labels[n]) for n in range(count))


def row(cluster, name, version="", kind="Bundle", namespace="shop", state="Ready", **fields):
    origin = {"wanted": "", "shown": {"revision": version}} if version else None
    names = {"group": "controlplane.internal", "version": "v1", "kind": kind, "namespace": namespace, "name": name}
    return Resource(cluster=cluster, state=state, origin=origin, **names, **fields)


def fleet_row(name, generations):
    cells = [{"name": cluster.name, "state": "Ready", "generation": n} for cluster, n in generations.items()]
    status = {"waves": [{"name": "all", "phase": "Passed", "clusters": cells}]}
    return row(Cluster.fleet(), name, kind="Fleet", namespace="", status=status)


def table(browser, query=""):
    """Its text, by row and cell."""
    text = browser.get(f"{MATRIX}?{query}").text
    rows = [re.findall(r"<t[hd]\b.*?</t[hd]>", line, re.DOTALL) for line in text.split("<tr")[1:]]
    return [[" ".join(re.sub("<[^>]*>", " ", cell).split()) for cell in cells] for cells in rows]


def test_it_shows_members_and_namesakes_within_the_viewers_grants(browser):
    first, second, third = make_clusters(3)
    shop = fleet_row("storefront", {first: 5, second: 4})
    Resource.objects.bulk_create(
        [
            shop,
            row(first, "web", owner=shop),
            row(second, "web-two", owner=shop, state="Stalled"),
            row(third, "web", "<b>1"),
            row(first, "dns", COMMIT, namespace="infra"),
            row(second, "dns", "1.2.3", namespace="infra", state="Paused"),
            row(first, "alone"),
            *(row(cluster, "shop", kind="NamespaceAccess", namespace="") for cluster in (first, second)),
        ]
    )
    dns = ["dns Bundle in infra 2 versions 1 Paused", "✓ 0123456 Ready", "‖ 1.2.3 Paused", ""]
    web = [
        "storefront Fleet · Bundle in shop 3 versions 1 Stalled",
        "✓ gen 5 Ready",
        "✕ gen 4 Stalled",
        "✓ &lt;b&gt;1 Ready",
    ]
    alone = ["alone Bundle in shop", "✓ Ready", "", ""]
    assert table(browser) == [["Application", "c000", "c001", "c002"], alone, dns, web]
    assert table(browser, "state=Stalled")[1:] == [web]
    assert table(browser, "q=bundles+1.2.3")[1:] == [dns[:3]]
    assert table(browser, "q=SHOP/web-two")[1:] == [web]
    assert table(browser, "labels=env=staging&q=dns") == [["Application", "c000"], ["dns Bundle in infra", dns[1]]]
    assert "labelSelector: " in browser.get(f"{MATRIX}?labels=a%20b").text

    assert table(browser_as(person("infra", "view", namespace="infra")))[1:] == [dns[:3]]
    local = browser_as(person("local", "view", cluster="c000"))
    assert table(local)[1:] == [alone[:2], ["dns Bundle in infra", dns[1]], ["web Fleet · Bundle in shop", web[1]]]
    assert table(local, "q=storefront") == table(browser_as(person("nobody"))) == []


def test_it_is_paged_both_ways_with_a_fixed_number_of_queries(browser):
    clusters = make_clusters(51)
    fleets = [fleet_row(f"app-{number:02}", dict.fromkeys(clusters, 1)) for number in range(31)]
    Resource.objects.bulk_create(
        [*fleets, *(row(one, fleet.name, owner=fleet) for fleet in fleets for one in clusters)]
    )
    with CaptureQueriesContext(connection) as queries:
        shown = table(browser)
    assert (len(shown), len(shown[0]), len(queries) < 15) == (31, 51, True)
    assert table(browser, "page=2&columns=2") == [
        ["Application", "c050"],
        ["app-30 Fleet · Bundle in shop", "✓ gen 1 Ready"],
    ]
