import json
import re

import pytest
from django.utils import timezone

from controlplane.engine.models import Event, Run
from controlplane.store.models import Record, Resource
from controlplane.store.paging import token_for
from tests.support.bulk import config_maps
from tests.support.objects import bundle, example
from tests.support.people import api_as, person

BUNDLES = "/clusters/sandbox/apis/controlplane.internal/v1/bundles"
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
PAGE_BYTES = 4 * 2**20
OBJECTS = config_maps(3, 1_500_000)
NAMES = list("abcde")


@pytest.fixture
def bundles(harness):
    return [harness.apply(bundle(*OBJECTS, metadata={"name": name})) for name in NAMES]


def followed(api, url, field="items", **options):
    items, token = [], ""
    while token is not None:
        answer = api("GET", f"{url}&continue={token}", **options)
        assert len(answer.content) < PAGE_BYTES
        items, token = items + answer.json()[field], answer.json()["metadata"].get("continue")
    return items


def streamed(answer):
    chunks = list(answer.streaming_content)
    assert max(map(len, chunks)) < PAGE_BYTES
    return b"".join(chunks)


def test_a_list_comes_in_pages_or_whole_as_a_stream(api, bundles):
    assert followed(api, f"{BUNDLES}?limit=500") == bundles
    whole = json.loads(streamed(api("GET", BUNDLES)))
    assert (whole["kind"], whole["items"], list(whole["metadata"])) == ("BundleList", bundles, ["resourceVersion"])

    rows = followed(api, f"{BUNDLES}?limit=500&includeObject=Object", "rows", headers=TABLE)
    assert [row["object"] for row in rows] == bundles
    table = json.loads(streamed(api("GET", f"{BUNDLES}?includeObject=Object", headers=TABLE)))
    assert [row["object"] for row in table["rows"]] == bundles
    # Without the objects it is small.
    assert [row["cells"][0] for row in api("GET", f"{BUNDLES}?limit=500", headers=TABLE).json()["rows"]] == NAMES


def test_a_watch_starts_page_by_page_and_never_goes_back(api, harness, bundles):
    chunks = iter(api("GET", f"{BUNDLES}?watch=true&timeoutSeconds=4").streaming_content)
    first = next(chunks)
    assert len(first) < PAGE_BYTES
    for name, step in ("e1", "e2", "a3"):
        harness.act("patch", bundles[NAMES.index(name)], {"metadata": {"labels": {"step": step}}})
    events = [json.loads(line) for line in b"".join([first, *chunks]).splitlines()]
    seen = [(one["type"], one["object"]["metadata"]["name"], one["object"]["metadata"].get("labels")) for one in events]
    assert seen == [
        *(("ADDED", name, None) for name in "abcd"),
        ("ADDED", "e", {"step": "2"}),
        ("MODIFIED", "a", {"step": "3"}),
    ]


def test_history_comes_in_pages_that_leave_nothing_out(api, browser, harness):
    long = "x" * 900_000
    for number in range(6):
        app = harness.apply(bundle(*OBJECTS, metadata={"labels": {"step": str(number)}}))
        about = Record.about(Resource.objects.get(name="app"))
        Run.objects.create(**about, generation=1, found_drift=False, triggers=[], duration_ms=1, message=long)
        Event.objects.create(**about, digest=number, message=long, time=timezone.now())
    path = f"{BUNDLES.removesuffix('bundles')}namespaces/{harness.namespace}/bundles/app"

    revisions = followed(api, f"{path}/revisions?")
    assert [(one["revision"], one["content"]["spec"]) for one in revisions] == [
        (number, app["spec"]) for number in range(6, 0, -1)
    ]
    assert len(followed(api, f"{path}/runs?")) == 6
    assert [one["entry"] for one in followed(api, "/history?name=app")] == ["event", "run", "revision"] * 6
    events = f"/clusters/sandbox/api/v1/namespaces/{harness.namespace}/events"
    assert len(followed(api, f"{events}?limit=500")) == len(json.loads(streamed(api("GET", events)))["items"]) == 6

    home, query, shown = f"/admin/resources/{app['metadata']['uid']}/", [""], 0
    while query:
        text = browser.get(home + query[0]).text
        assert len(text) < PAGE_BYTES
        query, shown = re.findall(r'href="(\?older=[^"]+)"', text), shown + text.count('<li class="cp-run"')
    assert shown == 6
    compared = browser.get(f"{home}compare/").text
    assert (len(compared) < 1_000_000, "metadata.labels.step" in compared, "too long" in compared) == (True,) * 3


def test_a_resource_larger_than_a_page_gets_one_to_itself(api, harness):
    for name in "ab":
        harness.apply(bundle(*config_maps(6, 5_000_000), metadata={"name": name}))
    first = api("GET", f"{BUNDLES}?limit=9").json()
    second = api("GET", f"{BUNDLES}?limit=9&continue={first['metadata']['continue']}").json()
    assert [[item["metadata"]["name"] for item in page["items"]] for page in (first, second)] == [["a"], ["b"]]
    assert "continue" not in second["metadata"]
    for other in ("/history", "/clusters/sandbox/api/v1/events"):
        assert api("GET", f"{other}?continue={first['metadata']['continue']}").status_code == 400


def test_a_list_that_can_hold_nothing_is_empty(api, harness):
    harness.apply(bundle())
    assert api("GET", f"/clusters/sandbox/api/v1/events?continue={token_for(('', 2**70))}").json()["items"] == []
    for path in (BUNDLES.replace("sandbox", "-"), "/history"):
        assert api_as(person(f"nobody{len(path)}"))("GET", path).json()["items"] == []


def test_the_dashboard_shows_a_column_of_the_spec(browser, harness):
    image = example("firewall")[-1]["spec"]["template"]["spec"]["image"]
    harness.apply(example("firewall")[-1] | {"metadata": {"name": harness.namespace}})
    assert f">{image}</td>" in browser.get("/admin/resources/?kind=FirewallDeployment").text
