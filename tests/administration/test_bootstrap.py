"""What `up` does to a registry that was changed since its last start."""

import shlex

import pytest
from django.core.management import CommandError, call_command

from controlplane.clusters.models import Cluster
from controlplane.stack.home import Home
from controlplane.store.models import Resource
from tests.support.objects import bundle, config_map


@pytest.fixture
def start(harness, servers, tmp_path):
    def bootstrap(*options):
        given = [f"--kubeconfig={servers.sandbox.kubeconfig}", f"--dir={tmp_path}", "--git-port=1", "--sandbox"]
        call_command("bootstrap", "sandbox", *given, *options)
        return Home(tmp_path).read("run/warnings")

    return bootstrap


def test_a_cluster_that_is_registered_under_another_name_keeps_that_name(start):
    Cluster.objects.filter(name="sandbox").update(name="prod")
    assert "already registered as prod" in start()
    assert [(one.name, one.labels) for one in Cluster.objects.all()] == [("prod", {})]


def test_a_cluster_that_was_made_anew_waits_for_the_printed_confirmation(harness, start):
    harness.apply(bundle(config_map("a")))
    Cluster.objects.update(identity="of the earlier cluster")
    warning = start()
    assert (Cluster.objects.get().identity, Cluster.objects.get().labels) == ("of the earlier cluster", {})

    call_command("register_cluster", *shlex.split(warning.partition(" register_cluster ")[2]))
    assert start() == ""
    assert (Cluster.objects.get().health, Cluster.objects.get().labels["sandbox"]) == ("Reachable", "true")


def test_the_demo_goes_into_no_other_cluster_of_the_sandboxs_name(harness, start):
    harness.apply(bundle(config_map("a")))
    Cluster.objects.update(identity="of a real cluster")
    before = Resource.objects.count()
    with pytest.raises(CommandError, match="without --demo"):
        start("--demo")
    assert Resource.objects.count() == before


def test_a_new_database_in_an_old_folder_gets_its_labels(start, tmp_path):
    # The ids in the folder are of the earlier database, and this one counts from the start.
    Home(tmp_path).write("run/labelled", " ".join(str(Cluster.objects.get().pk + step) for step in range(1, 5)))
    Cluster.objects.get().delete()
    assert start() == ""
    assert Cluster.objects.get().labels["sandbox"] == "true"
