"""Run with today's code: fails unless the database holds all that `released.py` stored."""

# ruff: noqa: E402
import json
import sys
from copy import deepcopy
from pathlib import Path

import django
import pytest

django.setup()

from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import DatabaseError
from django.test import Client

from controlplane.clusters.models import Cluster
from controlplane.db import query
from controlplane.queue import marking
from controlplane.queue.marking import Trigger
from controlplane.store import representation, sealing
from controlplane.store.models import Resource, Revision, Work
from controlplane.store.revisions import OPERATOR
from controlplane.store.targets import Target
from controlplane.store.writes import changes
from reconcilers.testing.cluster import Outsider
from reconcilers.testing.harness import Harness
from tests.support.objects import CONFIG_MAP, JOB


def losses(old, new, path):
    """What is missing or different. A new field is neither."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from losses(value, new.get(key), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{path}[{index}]")
    elif old != new:
        yield f"{path} was {old!r:.300} and is {new!r:.300}"


def check_answers(answers, essence):
    found = []
    for answer in deepcopy(answers):
        client = Client(headers={"host": "localhost", "authorization": f"Bearer {answer['token']}"})
        response = client.get(answer["path"])
        assert response.status_code == 200, (answer["path"], response.text)
        found += losses(essence(answer["items"]), essence(response.json()["items"]), answer["path"])
    assert not found, "\n".join(found)


def without_cluster_pause(items):
    """A restore pauses the cluster, and gives its resources new versions."""
    kept = [item for item in items if (item.get("operation"), item.get("author")) != ("pause", OPERATOR.name)]
    for item in kept:
        item.get("metadata", {}).pop("resourceVersion", None)
        item.get("status", {}).pop("paused", None)
    return kept


def without_wording(items):
    """A pass may word a status anew, but not come to another result."""
    for item in items:
        item.get("metadata", {}).pop("resourceVersion", None)
        if "health" in item:
            del item["message"]
        if item.get("kind") == "Bundle":
            # The release counted hooks that are never applied now.
            item["status"]["objects"] -= item["status"].pop("healthy")
        for condition in item.get("status", {}).get("conditions", []):
            del condition["message"]
    return items


def check_secrets(stored):
    assert User.objects.get(username="ada").check_password("ada-password")
    assert Cluster.objects.get().endpoint.credentials.token == stored["clusterToken"]
    gone = Target(Cluster.objects.get(), "controlplane.internal", "Bundle", stored["namespace"], "gone")
    with changes(OPERATOR, dry_run=True) as batch:
        batch.restore(gone)
        known = [sealing.secrets_of(resource) for resource in Resource.objects.all()]
    assert [value for value in stored["secrets"] if all(one.hide(value) == value for one in known)] == []


def check_packing():
    """The stored backup has no large bundle."""
    if Resource.objects.filter(name="large").exists():
        rows = query(
            """SELECT packed_content::text FROM store_revision WHERE name = 'large'
               UNION ALL SELECT resource::text FROM store_resource AS resource WHERE name = 'large'"""
        )
        assert ["naïve" in text or "u00efve" in text for (text,) in rows] == [False] * 3
    with pytest.raises(DatabaseError, match="cannot be changed"):
        Revision.objects.update(author="someone else")


def run_passes():
    endpoint = Cluster.objects.get().endpoint
    # Not entered, since that would empty the database.
    harness = Harness(endpoint, endpoint)
    harness.start_watching()
    try:
        for trigger in (Trigger.RESYNC, Trigger.DEEP_RESYNC, Trigger.RESYNC):
            passes = dict(Work.objects.values_list("pk", "passes"))
            marking.mark_due(passes, trigger)
            harness.settle()
            assert all(work.passes > passes[work.pk] for work in Work.objects.all())
    finally:
        harness.stop_watching()
    assert dict(Resource.objects.exclude(state="Ready").values_list("name", "state")) == {"held": "Paused"}


def check_next_release(namespace):
    """The first change of a bundle's objects is an upgrade, and replaces the hooks that the release left."""
    endpoint = Cluster.objects.get().endpoint
    harness, cluster = Harness(endpoint, endpoint), Outsider(endpoint, namespace)
    harness.namespace, harness.cluster, harness.entry = namespace, cluster, Cluster.objects.get()
    before = cluster.get(CONFIG_MAP, "announcement")["metadata"]["uid"]
    document = representation.manifest(Resource.objects.get(name="hooked"))
    document["spec"]["objects"][-1]["data"] = {"version": "2"}
    harness.start_watching()
    try:
        release = harness.until_ready(harness.apply(document))["status"]["release"]
    finally:
        harness.stop_watching()
    assert (release["operation"], release["stages"][0]["hooks"][0]["state"]) == ("upgrade", "Succeeded")
    assert cluster.get(JOB, "schema") is None
    assert cluster.get(CONFIG_MAP, "announcement")["metadata"]["uid"] != before


def main(way, folder):
    stored = json.loads((Path(folder) / "answers.json").read_text())
    if way == "edit":
        check_next_release(stored["namespace"])
        return
    if way == "restore":
        call_command("restore", Path(folder) / "backup.zip")
        check_answers(stored["answers"], without_cluster_pause)
    else:
        call_command("upgrade")
        check_answers(stored["answers"], list)
        run_passes()
        check_answers(stored["answers"], without_wording)
    check_secrets(stored)
    check_packing()


main(*sys.argv[1:])
