"""Who changed it, with which token, and when."""

import re

import pytest
from django.db import DatabaseError, connection, transaction
from django.db.models import Q

from controlplane.history import filters
from controlplane.store.models import Revision
from tests.support.objects import bundle, config_map
from tests.support.people import api_as, person

# A revision a minute, going back from the start of 2020. Only the oldest few are by `rare`.
_FILL = """
    INSERT INTO store_revision (resource_uid, cluster, "group", kind, namespace, name, time, number, operation,
                                generation, packed_content, diff, author, token, channel, message)
    SELECT gen_random_uuid(), 'sandbox', 'g', 'Old', '', n, timestamptz '2020-01-01Z' - n * interval '1 minute', 1,
           'create', 1, '{}', '[]', who, who, 'api', ''
    FROM generate_series(1, %(count)s) AS n,
         LATERAL (SELECT CASE WHEN n > %(count)s - 5 THEN 'rare' ELSE 'busy' END) AS one (who);
"""


def fill(count):
    with connection.cursor() as cursor:
        cursor.execute(_FILL, {"count": count})
        cursor.execute("ANALYZE store_revision")


def test_a_revision_names_its_token_for_good(harness, api, browser):
    ci = person("ci", "edit")
    for value in ("1", "2"):
        document = bundle(config_map("a", key=value), name="app", metadata={"namespace": harness.namespace})
        assert api_as(ci)("POST", "/clusters/sandbox/apply", document).status_code == 200
    harness.settle()
    api("DELETE", "/users/ci")
    path = f"/clusters/sandbox/apis/controlplane.internal/v1/namespaces/{harness.namespace}/bundles/app"
    assert api("POST", f"{path}/erase", {"revision": 1}).json()["items"]
    for found in (api("GET", "/history?author=ci"), api("GET", f"{path}/revisions?token=test&since=1h")):
        assert [(one["revision"], one["token"]) for one in found.json()["items"]] == [(2, "test"), (1, "test")]
    assert api("GET", "/history?author=ada").json()["items"][0]["token"] == "test"
    assert api_as(person("bo", "view", namespace="other"))("GET", "/history?author=ci").json()["items"] == []
    assert browser.get("/admin/history/?author=ci").text.count("with the token <q>test</q>") == 2
    assert "Nothing matches" in browser.get("/admin/history/?author=ci&until=2020-01-01T10:00").text
    with pytest.raises(DatabaseError, match="cannot be changed"), transaction.atomic():
        connection.cursor().execute("SET LOCAL controlplane.erasing = on; UPDATE store_revision SET token = 'x'")


def test_times_as_people_write_them(api):
    fill(10)

    def names(query):
        return [one["resource"]["name"] for one in api("GET", f"/history?kind=Old&{query}").json()["items"]]

    for since in ("2019-12-31T23:58:00Z", "2019-12-31 23:58", "2020-01-01T00:58:00+01:00", "2020-01-01T00:58%2B01:00"):
        assert names(f"since={since}") == ["1", "2"]
    assert names("until=2019-12-31T23:51:00Z") == ["9", "10"]
    assert len(names("since=2019-12-31&until=2019-12-31")) == len(names("until=24h")) == 10
    assert names("since=24h") == names("author=rare&entry=run") == []
    for wrong in ("yesterday", "2019-13-01", "0001-01-01T00:00:00%2B05:00"):
        assert "since must be" in api("GET", f"/history?since={wrong}").json()["message"]


def test_a_page_reads_only_its_own_rows(harness):
    fill(20_000)
    for asked in (
        *({field: who} for field in ("author", "token") for who in ("rare", "busy", "nobody")),
        {"until": "2019-12-20"},
        {"author": "busy", "since": "2019-12-20", "until": "2019-12-22"},
    ):
        rows = Revision.objects.filter(filters.narrowed({"revision": Q()}, asked)["revision"])
        plan = rows.order_by("-time", "-id")[:20].explain(analyze=True, format="json")
        counts = re.findall(r'"(?:Actual Rows|Rows Removed by Filter)": (\d+)', plan)
        assert max(map(int, counts)) < 50, asked
