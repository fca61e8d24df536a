"""A plan that was made on an empty table suits a full one."""

import pytest
from django.db import connection

from controlplane.db import query
from controlplane.postgres import planning
from controlplane.queue import leases
from tests.support.backlogs import create


def rows_read(node):
    own = (node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"]
    return own * ("Relation Name" in node) + sum(map(rows_read, node.get("Plans", [])))


@pytest.mark.parametrize("namespaces", [1, 400])
def test_a_claim_planned_on_an_empty_table_reads_little_of_a_backlog(harness, widgets, namespaces):
    # An empty table keeps the statistics of its last rows.
    create(harness, ["earlier"] * 100)
    query("ANALYZE store_work")
    query("DELETE FROM store_work")
    connection.close()
    with planning.using(planning.REUSED):
        query("VACUUM FULL ANALYZE store_work")
        for _ in range(3):
            assert leases.claim(harness.entry.pk, 2) == []
        create(harness, [f"n{number % namespaces}" for number in range(400)])
        [(name,)] = query("SELECT name FROM pg_prepared_statements WHERE statement LIKE 'WITH RECURSIVE%candidates%'")
        values = {"cluster": harness.entry.pk, "barred": "{}", "last": "", "most": 2, "enough": 8, "busy": "{}"}
        arguments = ", ".join(f"'{value}'" for value in [*values.values(), 1, "0" * 32])
        [(plan,)] = query(f"EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE {name}({arguments})")
    connection.close()
    assert 2 <= rows_read(plan[0]["Plan"]) < 100
