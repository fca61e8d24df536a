from importlib import import_module

from controlplane.db import query
from controlplane.store.models import Resource
from tests.support.objects import bundle, config_map


def test_a_deletion_that_was_stored_as_paused_becomes_terminating(harness):
    resources = [harness.until_ready(harness.apply(bundle(config_map(name), name=name))) for name in ("going", "held")]
    for resource in resources:
        harness.act("pause", resource, "for now", None)
    harness.act("delete", resources[0])
    Resource.objects.filter(kind="Bundle").update(state="Paused")
    [operation] = import_module("controlplane.store.migrations.0014_deletion_outranks_pause").Migration.operations
    query(operation.sql)
    states = dict(Resource.objects.filter(kind="Bundle").values_list("name", "state"))
    assert states == {"going": "Terminating", "held": "Paused"}
